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
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.requests import Request
from trimtab.collect.trial import LINK, Detail, Proposal, State, Trial
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.policies import Model
from trimtab.searches.schedule import PastRound, Schedule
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
    return Subject(project, X86_64).build(WORK / "links" / name, *more_sources)


class TrialsInTurn(LinkTrials):
    """It is given as many at once as two cores would be."""

    links = 0

    @property
    def width(self) -> int:
        return _CORES

    def _collect(self, requests: Sequence[Request[Any]], detail: Detail | None, budget: Budget) -> list[Any]:
        trials = []
        for request in requests:
            trials.append(request.run(_TIME_LIMIT) if budget.left > 0 else Trial(request.advice, State.CUT))
            self.links += trials[-1].is_measured
        return trials


def searched(unit: LinkUnit, network: Policy | None, seed: int = 0, seconds: float = math.inf) -> Iterator[Reached]:
    """At the start, and after each round that ends within these CPU seconds. Rounds take turns as in a run."""
    with tempfile.TemporaryDirectory() as scratch:
        trials, started = TrialsInTurn(unit, None, Path(scratch)), cpu_seconds()  # type: ignore[arg-type]
        budget = Budget(started + seconds, clock=cpu_seconds)
        measure, models = (
            functools.partial(trials.measure, budget=budget),
            {CallSearch.NAME: Model(network)} if network else {},
        )
        space = Space(inlined_parts=(LINK,), is_inlined_as_one=True, machine=X86_64.machine)
        search, schedule = CallSearch(Context(space, trials, seed, models=models)), Schedule[str]()
        (best,) = measure(Proposal([X86_64.settings(unit).likely()], Detail.WHOLE))
        side_by_side = _CORES * (cpu_seconds() - started)
        yield Reached(trials.links, best.size)
        best = drive(search.begin(best), measure)
        while budget.left > 0 and search.has_ideas:
            yield Reached(trials.links, best.size)
            room = budget.left / side_by_side
            plays = {play.kind: play for play in search.plays(room)}
            if room < 1 or not (kind := schedule.choose({kind: play.patience for kind, play in plays.items()})):
                return
            before, began = best.size, cpu_seconds()
            best = drive(plays[kind].steps(best, room), measure)
            schedule.rounds.append(PastRound(kind, cpu_seconds() - began, before - best.size))
