"""Choose by function inside one LTO link. Trials start from the bitcode after inlining, and only generate code."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.link_units import InlinedLink, LinkUnit
from trimtab.build.llvm_options import listed_options
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import KEEP_USE_LISTS, InlineLink, Measured, MeasureLink, MeasureLinkFunctions
from trimtab.objects.atoms import ObjectGraph
from trimtab.optimizers.passes.search import FRAME_GROWTH, Costs, Earnings, FunctionSearch, carried_over
from trimtab.optimizers.passes.tweaks import Tweak, generation_of, users_of
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import OUTLINED, CodeGeneration, can_be_named
from trimtab.runtime.errors import CompileError
from trimtab.runtime.files import digest, write_atomically

_TRIALS_A_ROUND = 12
_OPENING_LINKS, _CLOSING_LINKS = 1.7, 2.6
"""What it takes, in whole links, to measure the tweaks on other inlining, and to link with them."""
_TRIAL_LINKS = 0.5
"""What a trial takes, until one has been timed."""


class _Trials(NamedTuple):
    """What came of each, by its place."""

    costs: dict[int, Costs]
    faults: dict[int, Exception]
    is_cut: bool


class LinkPassSearch:
    def __init__(self, unit: LinkUnit, tweaks: Sequence[Tweak], collector: Collector, scratch: Path) -> None:
        self._unit, self._tweaks, self._collector, self._scratch = unit, tweaks, collector, scratch
        self._earnings, self._trial_seconds = Earnings(), 0.0
        self._base: Measured | None = None
        """The link without tweaks that the search is open on."""
        self._open: tuple[InlinedLink, FunctionSearch] | None = None
        self.chosen = CodeGeneration()
        """The best tweaks so far."""

    def resume(self, earlier: Iterable[CodeGeneration]) -> None:
        """From the first that has any of the tweaks that this run may use."""
        for generation in earlier:
            users = {tweak: sorted(users_of(tweak, generation)) for tweak in self._tweaks}
            self.chosen = self.chosen or generation_of({tweak: own for tweak, own in users.items() if own})

    @property
    def saved_bytes(self) -> int:
        """By the functions' own costs, when they were last measured."""
        return self._open[1].saved_bytes if self._open else 0

    @property
    def _link_seconds(self) -> float:
        return self._collector.seconds[self._unit.name]

    def closing_seconds(self, *, reopens: bool) -> float:
        return (
            (_CLOSING_LINKS + 2 * _TRIAL_LINKS + reopens * _OPENING_LINKS) * self._link_seconds if self._tweaks else 0.0
        )

    def seconds_for(self, trials: int) -> float:
        return trials * self._trial_seconds / self._collector.workers.size

    def is_open_on(self, base: Measured) -> bool:
        return self._base is base

    def can_go_on(self, base: Measured, budget: Budget) -> bool:
        opening = 0 if self.is_open_on(base) else _OPENING_LINKS * self._link_seconds
        return bool(self._tweaks) and budget.left > opening + (self._trial_seconds or _TRIAL_LINKS * self._link_seconds)

    def open_on(self, base: Measured, seed: int, budget: Budget) -> None:
        """Measure the chosen tweaks again, and keep them in the functions where they still gain.

        Nothing changes if the budget ends first. If the link cannot be taken apart, CompileError ends the search.
        """
        request = InlineLink(self._unit, base.advice, KEEP_USE_LISTS in listed_options(self._unit.compiler))
        batch = self._collector.collect("inlined bitcode", [request], budget, listed=False, expendable=True)
        if request in batch.faults:
            self._give_up(batch.faults[request])
        if request not in batch.answers:
            return
        path = self._scratch / "inlined" / f"{digest(batch.answers[request])}.bc"
        write_atomically(path, batch.answers[request])
        unit, groups = InlinedLink.of(self._unit, path), _folded_together(base.graph)
        untouched = generation_of(dict.fromkeys(self._tweaks, ()))
        carried = carried_over(self.chosen, self._tweaks, groups)
        measured = self._measure(unit, base, [untouched, *([carried] if self.chosen else [])], budget)
        if fault := measured.faults.get(0):
            self._give_up(fault)
        if measured.is_cut:
            return
        own = measured.costs[0]
        frame_growth = 0 if self._unit.demands and self._unit.demands.limits_stack else FRAME_GROWTH
        search = FunctionSearch(
            self._tweaks, own, [g for g in groups if g[0] in own], self._earnings, seed, frame_growth
        )
        if 1 in measured.costs:
            search.offer(search.choices_of(carried), measured.costs[1])
        if self._open:
            search.go_on_from(self._open[1])
            if self._open[0].files != unit.files:
                self._open[0].files[0].unlink()
        self._base, self._open, self.chosen = base, (unit, search), search.best()

    def _give_up(self, fault: Exception) -> None:
        self._tweaks, self._open, self.chosen = (), None, CodeGeneration()
        raise CompileError(str(fault))

    def round(self, budget: Budget) -> None:
        assert self._base and self._open
        (unit, search), workers = self._open, self._collector.workers.size
        for _ in range(0, _TRIALS_A_ROUND, workers):
            if budget.left < self._trial_seconds:
                break
            trials = search.propose(workers)
            measured = self._measure(unit, self._base, list(map(search.generation, trials)), budget)
            search.take([(trials[place], costs) for place, costs in measured.costs.items()])
        self.chosen = search.best()

    def _measure(
        self,
        unit: InlinedLink,
        base: Measured,
        trials: Sequence[CodeGeneration],
        budget: Budget,
        *,
        outlines: bool = False,
    ) -> _Trials:
        options = base.advice.generation.options
        requests = [
            MeasureLinkFunctions(unit, Advice(generation=dataclasses.replace(t, options=options)), outlines)
            for t in trials
        ]
        batch = self._collector.collect("passes", requests, budget, listed=False, expendable=True)
        self._trial_seconds = min(batch.seconds.values(), default=self._trial_seconds)
        costs: dict[int, Costs] = {
            place: batch.answers[one] for place, one in enumerate(requests) if one in batch.answers
        }
        faults = {place: batch.faults[one] for place, one in enumerate(requests) if one in batch.faults}
        return _Trials(costs, faults, bool(batch.cut))

    def on_top_of(self, advice: Advice, tweaks: CodeGeneration | None = None) -> Advice:
        shared = advice.generation
        generation = dataclasses.replace(
            self.chosen if tweaks is None else tweaks, options=shared.options, passes=shared.passes
        )
        return dataclasses.replace(advice, generation=generation)

    def link(self, base: Measured, budget: Budget) -> Measured | None:
        """The whole link with the chosen tweaks. None if it fails, or the budget ends first."""
        choices = [self.chosen]
        if self.is_open_on(base) and any(OUTLINED in name for name in base.graph.symbols):
            choices = [*self._without_losers(base, budget.less(_CLOSING_LINKS * self._link_seconds)), *choices]
        workers = self._collector.workers.size
        requests = [MeasureLink(self._unit, self.on_top_of(base.advice, one)) for one in choices[:workers]]
        linked = self._collector.collect("chosen passes", requests, budget, expendable=True).answers.values()
        best = min(linked, key=lambda one: one.size, default=None)
        return self._without_the_blamed(base, best, budget) if best and best.graph.penalty else best

    def _without_the_blamed(self, base: Measured, over: Measured, budget: Budget) -> Measured | None:
        """Outlining can deepen the stack though no frame has grown. The deepest chain then does without tweaks."""
        if not (self._open and self.is_open_on(base)):
            return None
        innocent = over.graph.functions().keys() - over.graph.blamed
        request = MeasureLink(self._unit, self.on_top_of(base.advice, self._open[1].best(only=innocent)))
        return self._collector.collect("chosen passes", [request], budget, expendable=True).answers.get(request)

    def _without_losers(self, base: Measured, budget: Budget) -> list[CodeGeneration]:
        """Functions that are nearly alike share outlined code, and may lose more by parting than their tweaks save."""
        assert self._open
        costs = self._measure(self._open[0], base, [CodeGeneration(), self.chosen], budget, outlines=True).costs
        if len(costs) < 2:
            return []
        own, tweaked = costs.values()
        gaining = {name for name, cost in tweaked.items() if name in own and cost.size < own[name].size}
        return [self._open[1].best(only=gaining)]


def _folded_together(graph: ObjectGraph) -> list[list[str]]:
    """The functions that the link keeps, by the address that it gives them."""
    groups = defaultdict(list)
    for name, atom in graph.functions().items():
        if can_be_named(name):
            groups[atom.fold].append(name)
    return [sorted(names) for names in groups.values()]
