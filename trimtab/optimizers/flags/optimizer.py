"""The optimizer of flags. It reduces the search's winner, and builds it as the launcher will."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from trimtab.execution.budget import Budget
from trimtab.execution.compiled import Compiled
from trimtab.objects.linked import machine_of
from trimtab.optimizers.flags.by_unit import own_flags
from trimtab.optimizers.flags.candidates import Candidates
from trimtab.optimizers.flags.reduce import Measure, reduce, worth
from trimtab.optimizers.flags.safe_space import safe_space
from trimtab.optimizers.flags.searches import SearchOptions
from trimtab.optimizers.flags.space import Flags
from trimtab.optimizers.flags.turn import NAME, FlagsTurn
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Baseline, NoTurn, Optimizer, Turn
from trimtab.optimizers.services import Services
from trimtab.runtime.advisors import Advisor
from trimtab.runtime.commands.command import is_level
from trimtab.runtime.errors import UserError

_CLOSING_PASSES = 4
"""Kept back for building the finalists."""
_MOST_CHECKS = 40


class FlagsOptimizer(Optimizer):
    def __init__(
        self,
        baseline: Baseline,
        services: Services,
        options: SearchOptions,
        for_new_sites: Advisor,
        earlier_winners: Sequence[Flags] = (),
        *,
        is_alone: bool = True,
    ) -> None:
        """Unless it `is_alone` in the run, a search that cannot start is only noted."""
        self._baseline, self._services, self._options = baseline, services, options
        self._for_new_sites, self._earlier_winners = for_new_sites, earlier_winners
        self._turn: FlagsTurn | None = None
        self._winner: Flags = ()
        self._is_alone, self._turn_budget = is_alone, Budget()

    @property
    def shares(self) -> Mapping[str, float]:
        return {NAME: 0.2 if self._baseline.clang_units else 1.0}

    @property
    def search(self) -> FlagsTurn:
        assert self._turn, "flags have had no turn"
        return self._turn

    def finishing_seconds(self, problems: Sequence[str]) -> float:
        return (NAME in problems) * _CLOSING_PASSES * self._services.collector.wall_seconds(self._baseline.units)

    def turn(self, problem: str, program: Program, budget: Budget) -> Turn:
        try:
            return self._begin(program, budget)
        except UserError as error:
            if self._is_alone:
                raise
            self._services.progress.note(f"Flags are not searched. {error}")
            return NoTurn()

    def _begin(self, program: Program, budget: Budget) -> Turn:
        self._turn_budget = budget
        options, services = self._options, self._services
        candidates = Candidates(
            self._baseline, program, services, options.objective, options.allow, self._for_new_sites
        )
        space = safe_space(
            candidates.units, candidates.vetter, options, machine_of(program[candidates.units[0].name].object_code)
        )
        self._note_what_is_dropped(candidates, space.start)
        self._turn = FlagsTurn(space, candidates, services, options, [program.flags, *self._earlier_winners], budget)
        return self._turn

    def _note_what_is_dropped(self, candidates: Candidates, flags: Flags) -> None:
        for unit in candidates.units:
            for flag, (group, reason) in candidates.vetter.vet(unit, flags).dropped.items():
                self._services.progress.note(f"{flag} is not used, as {reason}. --allow {group} would let it in.")

    def finish(self, program: Program, budget: Budget) -> Program:
        if not self._turn:
            return program
        candidates = self._turn.candidates
        measure = functools.partial(candidates.measure, budget=self._turn_budget)
        self._winner = reduce(self._turn.ranking()[0][0], measure)
        self._note_what_is_dropped(candidates, self._winner)
        built = candidates.build(self._winner, budget) or candidates.build(self._winner, budget)
        if built is None:
            self._services.progress.note("The best flags could not be built from the sources in the time left.")
        elif self._options.by_unit:
            built = built.improved_by(self._with_own_flags(measure, budget))
        if not self._is_alone:
            return program.improved_by(built.compiles) if built else program
        return built or next(self.fallbacks(program, budget), program)

    def _with_own_flags(self, measure: Measure, budget: Budget) -> Mapping[str, Compiled]:
        search, winner = self.search, self._winner
        lesser = [tuple(flag for flag in winner if flag != left_out) for left_out in winner if not is_level(left_out)]
        measured = dict(search.ranking()) | {flags: measure(flags) for flags in (winner, *lesser)}
        wanted = zip(search.candidates.units, own_flags(search.space, winner, measured), strict=False)
        return search.candidates.compile({unit: flags for unit, flags in wanted if flags != winner}, budget)

    def fallbacks(self, program: Program, budget: Budget) -> Iterator[Program]:
        if self._turn and not self._is_alone:
            yield program
        tried = set() if self._options.by_unit else {self._winner}
        for flags in self._runners_up(budget) if self._turn else ():
            if flags not in tried and budget.left > 0:
                tried.add(flags)
                if built := self.search.candidates.build(flags, budget):
                    yield built

    def _runners_up(self, budget: Budget) -> Iterator[Flags]:
        """The winner less each flag, and then the others at growing strides down the ranking.

        The candidates near the top mostly share their flags, and so the one at fault.
        """
        search, space = self.search, self.search.space
        measure = functools.partial(search.candidates.measure, budget=budget)
        # Without its level, the winner is at the start's and not at the build's.
        lesser = (
            space.flags(space.point([*space.start, *(f for f in self._winner if f != flag)])) for flag in self._winner
        )
        yield from sorted(lesser, key=lambda flags: measure(flags).size)[: _MOST_CHECKS // 2]
        distinct = list({outcome.objects: flags for flags, outcome in reversed(search.ranking())}.values())[::-1]
        places = {int(1.4**step) - 1 for step in range(_MOST_CHECKS // 2)}
        for place, flags in enumerate(distinct):
            if place in places and measure(flags).size <= search.reference.size:
                yield reduce(flags, measure, same_objects=True)
        yield space.start

    def worth_of(self, flags: Flags, budget: Budget) -> dict[str, int | None]:
        """Of the flags that were searched. Those that only keep a safeguard under another level are left out."""
        candidates = self.search.candidates
        levels = tuple(flag for flag in flags if flag.startswith("-O"))
        pins = {pin for unit in candidates.units for pin in candidates.vetter.for_trial(unit, levels)} - set(levels)
        searched = tuple(flag for flag in flags if flag not in pins)
        return worth(searched, functools.partial(candidates.measure, budget=budget))
