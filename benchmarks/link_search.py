"""The inlining search on one link, in this process and on its CPU clock, so that other work does not bear on it."""

import functools
import math
import resource
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import programs
from benchmarks.common import WORK
from benchmarks.subjects import Subject
from benchmarks.targets import X86_64
from trimtab.build.link_units import LinkUnit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.pool import Pool
from trimtab.collect.progress import Progress
from trimtab.collect.requests import Request
from trimtab.collect.trial import LINK, Detail, Proposal, State, Trial
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.policies import DecisionModel
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space

_CORES, _TIME_LIMIT = 2, 1800


class Reached(NamedTuple):
    links: int
    """A slice counts as one."""
    size: int


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(whose)[:2]) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def link_of(name: str) -> LinkUnit:
    project, more_sources, _ = programs.described(name)
    return Subject(project.with_flags("-Oz"), X86_64).build(WORK / "links" / name, *more_sources)


class TrialsInTurn(LinkTrials):
    """It is given as many at once as two cores would be."""

    def __init__(self, unit: LinkUnit, scratch: Path) -> None:
        super().__init__(unit, Collector(Pool(_CORES), Progress(), _TIME_LIMIT), scratch)
        self.links = 0

    def _collect(self, requests: Sequence[Request[Any]], detail: Detail | None, budget: Budget) -> list[Any]:
        trials = []
        for request in requests:
            trials.append(request.run(_TIME_LIMIT) if budget.left > 0 else Trial(request.advice, State.CUT))
            self.links += trials[-1].is_measured
        return trials


def searched(unit: LinkUnit, network: Policy | None, seed: int = 0, seconds: float = math.inf) -> Iterator[Reached]:
    """At the start, and after each round that ends within these CPU seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        trials, started = TrialsInTurn(unit, Path(scratch)), cpu_seconds()
        budget = Budget(started + seconds, clock=cpu_seconds)
        measure, model = functools.partial(trials.measure, budget=budget), DecisionModel(network) if network else None
        space = Space(inlined_parts=(LINK,), is_inlined_as_one=True, machine=X86_64.machine)
        search = CallSearch(Context(space, trials, seed, model=model))
        (best,) = measure(Proposal([X86_64.settings(unit).likely()], Detail.WHOLE))
        side_by_side = _CORES * (cpu_seconds() - started)
        yield Reached(trials.links, best.size)
        best = drive(search.begin(best), measure)
        while budget.left > 0:
            yield Reached(trials.links, best.size)
            room = budget.left / side_by_side
            if room < 1 or not search.has_ideas:
                return
            best = drive(search.round(best, room), measure)
