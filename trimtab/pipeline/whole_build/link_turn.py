"""One LTO link's share of a run. Each round goes to the settings, the inlining or the passes, by what they earn."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

from trimtab.execution.budget import Budget
from trimtab.execution.link_requests import Measured
from trimtab.optimizers.code_generation.search import NAME as SETTINGS
from trimtab.optimizers.code_generation.search import GenerationSearch
from trimtab.optimizers.inlining.link_search import LinkSearch, departures
from trimtab.optimizers.passes.link_search import LinkPassSearch
from trimtab.optimizers.passes.optimizer import NAME as PASSES
from trimtab.optimizers.program import Program
from trimtab.optimizers.schedule import PastRound, Schedule
from trimtab.pipeline.rounds import Ending, RoundLog
from trimtab.runtime.advice import Advice
from trimtab.runtime.errors import CompileError
from trimtab.runtime.questions.inlining import NAME as INLINING

_PATIENCE = {PASSES: 4, INLINING: 6, SETTINGS: 1000}
"""In the order of their first rounds. The settings end when all have been tried."""
_RECENT_ROUNDS = 2
_SETTINGS_BATCHES = 2
_LAST_TRIALS, _LAST_SHARE = 36, 0.06
"""What is kept for the passes at the end: these trials, or this share of the run if that is less."""


@dataclasses.dataclass
class LinkTurn:
    settings: GenerationSearch
    inlining: LinkSearch
    passes: LinkPassSearch
    log: RoundLog
    note: Callable[[str], None]
    save: Callable[[Advice], None]
    size: int
    """The least that a link has given. At first that is the unadvised link's."""
    others_size: int
    audits: bool = False
    """Whether it is to measure each setting's share at the end, and drop those that have none."""
    shares: dict[str, int | None] = dataclasses.field(default_factory=dict)
    history: list[Advice] = dataclasses.field(default_factory=list)
    """The advice that gave each new least size."""
    _base: Measured = dataclasses.field(init=False)
    """The best link without tweaks."""
    _traced: Program | None = None
    """The same with its calls named, until the settings change."""

    def play(self, known: Sequence[Advice], problems: Collection[str], budget: Budget, rounds: float) -> None:
        """`rounds` bounds each problem on its own. Raises CompileError."""
        if not self.log.record(SETTINGS, "start", lambda _: self._start(known, budget), self._end):
            return
        schedule = Schedule(_PATIENCE, _RECENT_ROUNDS)
        plays = {PASSES: self._search_passes, INLINING: self._search_inlining, SETTINGS: self._search_settings}
        while problem := schedule.choose(
            [one for one in problems if len(schedule.of(one)) < rounds and self._can_go_on(one, problems, budget)]
        ):
            started, own_budget = budget.clock(), self._budget_for(problem, problems, budget)
            earned = self.log.record(problem, "search", lambda number: plays[problem](number, own_budget), self._end)  # noqa: B023
            schedule.rounds.append(PastRound(problem, budget.clock() - started, earned))
        if self.audits and self._base.advice.generation:
            for_the_audit = budget.less(self.passes.closing_seconds(reopens=True) if self.passes.chosen else 0)
            self.log.record(SETTINGS, "audit", lambda _: self._audit(for_the_audit), self._end)
        if self.passes.chosen:
            self.log.record(PASSES, "link", lambda number: self._link_with_tweaks(number, budget), self._close)

    def _budget_for(self, problem: str, problems: Collection[str], budget: Budget) -> Budget:
        """The passes get the last word, since they suit a function's final body."""
        budget = budget.less(self.settings.audit_seconds(self._base) if self.audits else 0)
        if not (PASSES in problems or self.passes.chosen):
            return budget
        if problem == PASSES:
            return budget.less(self.passes.closing_seconds(reopens=self.audits))
        last_word = min(self.passes.seconds_for(_LAST_TRIALS), _LAST_SHARE * budget.total) if PASSES in problems else 0
        return budget.less(last_word + self.passes.closing_seconds(reopens=True))

    def _can_go_on(self, problem: str, problems: Collection[str], budget: Budget) -> bool:
        own_budget = self._budget_for(problem, problems, budget)
        if problem == PASSES:
            return self.passes.can_go_on(self._base, own_budget)
        return self.inlining.can_go_on(own_budget) if problem == INLINING else self.settings.can_go_on(own_budget)

    def _start(self, known: Sequence[Advice], budget: Budget) -> bool:
        if program := self.inlining.start(known, budget):
            self._take_traced(program)
        return program is not None

    def _search_settings(self, number: int, budget: Budget) -> int:
        before = self._base.size
        for _ in range(_SETTINGS_BATCHES):
            if self.settings.can_go_on(budget) and (best := self.settings.round(self._base, budget)) is not self._base:
                self._traced = None
                self._take(best)
        return before - self._base.size

    def _audit(self, budget: Budget) -> int:
        before, (best, self.shares) = self._base, self.settings.audit(self._base, budget)
        if best is not before:
            self._base = best
            if best.size <= self.size:
                self.history.append(best.advice)
                self.size = best.size
        return before.size - best.size

    def _search_inlining(self, number: int, budget: Budget) -> int:
        before, traced = self._base.size, self._traced or self.inlining.start([self._base.advice], budget)
        self._traced = traced and self.inlining.round(number, traced, budget)
        if self._traced and self._traced is not traced:
            self._take_traced(self._traced)
        return before - self._base.size

    def _search_passes(self, number: int, budget: Budget) -> int:
        """Its rate is net of what the tweaks lost to other inlining, so they wait while that still changes much."""
        before = self.passes.saved_bytes
        if not self._open_passes(number, budget):
            return 0
        carried_over = self.passes.saved_bytes
        self.passes.round(budget)
        return max(self.passes.saved_bytes - before, int(self.passes.saved_bytes > carried_over))

    def _open_passes(self, number: int, budget: Budget) -> bool:
        try:
            if not self.passes.is_open_on(self._base):
                self.passes.open_on(self._base, number, budget)
        except CompileError as error:
            self.note(f"Passes are not chosen by function, since that fails: {error}.")
        return self.passes.is_open_on(self._base)

    def _link_with_tweaks(self, number: int, budget: Budget) -> Measured | None:
        """All that the tweaks gain hangs on this link, so it may run into the time that is kept for the menu."""
        closing_seconds = self.passes.closing_seconds(reopens=False)
        self._open_passes(number, budget.less(closing_seconds / 2))
        return self.passes.link(self._base, budget.less(-closing_seconds)) if self.passes.chosen else None

    def _take_traced(self, program: Program) -> None:
        (compiled,) = program.compiles.values()
        self._traced = program
        self._take(Measured(Advice(sites=departures(program), generation=self.inlining.generation), compiled.graph))

    def _take(self, base: Measured) -> None:
        self._base = base
        self._remember(base)

    def _remember(self, measured: Measured) -> None:
        if measured.size < self.size:
            self.history.append(measured.advice)
            self.size = measured.size

    def _end(self, played: int) -> Ending:
        if played is False:
            return Ending(self.others_size + self.size)
        self.save(self.passes.on_top_of(self._base.advice))
        return Ending(self.others_size + min(self._base.size - self.passes.saved_bytes, self.size))

    def _close(self, linked: Measured | None) -> Ending:
        if linked:
            self._remember(linked)
        return Ending(self.others_size + self.size)
