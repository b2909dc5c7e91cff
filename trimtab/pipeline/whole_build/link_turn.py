"""One LTO link's share of a run: its code generator's settings, its inlining, then each function's attributes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from trimtab.execution.budget import Budget
from trimtab.optimizers.code_generation import search as code_generation
from trimtab.optimizers.code_generation.search import GenerationSearch, Measured
from trimtab.optimizers.inlining.link_search import LinkSearch, departures
from trimtab.optimizers.program import Program
from trimtab.pipeline.rounds import Ending, RoundLog
from trimtab.runtime.advice import Advice
from trimtab.runtime.questions import inlining

_SETTINGS_SHARE = 0.15


@dataclasses.dataclass
class LinkTurn:
    generation: GenerationSearch
    inlining: LinkSearch
    log: RoundLog
    save: Callable[[Advice], None]
    size: int
    """The least so far. At first that is the unadvised link's."""
    others_size: int
    history: list[Advice] = dataclasses.field(default_factory=list)
    """The advice that gave each new least size."""

    def play(self, known: Sequence[Advice], budget: Budget, *, rounds: float, searches_inlining: bool) -> None:
        """`rounds` bounds the settings and the inlining, each on its own. Raises CompileError."""
        program = self._start(code_generation.NAME, known, budget)
        if program is None:
            return
        searching = budget.less(self.generation.seconds_for_attributes)
        first = self._measured(program)
        best = self._try_settings(first, searching.share(_SETTINGS_SHARE if searches_inlining else 1), rounds)
        if searches_inlining and self.inlining.can_go_on(searching):
            program = program if best is first else self._start(inlining.NAME, [best.advice], searching)
            best = self._measured(self._search_inlining(program, searching, rounds)) if program else best
        if self.generation.seconds_for_attributes:
            self.log.record(
                code_generation.NAME,
                "attributes",
                lambda _: self.generation.choose_attributes(best, budget),
                self._take,
            )

    def _start(self, problem: str, known: Sequence[Advice], budget: Budget) -> Program | None:
        return self.log.record(problem, "start", lambda _: self.inlining.start(known, budget), self._take_program)

    def _try_settings(self, best: Measured, budget: Budget, rounds: float) -> Measured:
        def play(_: int) -> Measured:
            return self.generation.try_settings(best, budget)

        while rounds and self.generation.can_try_settings(budget):
            best, rounds = self.log.record(code_generation.NAME, "settings", play, self._take), rounds - 1
        return best

    def _search_inlining(self, program: Program, budget: Budget, rounds: float) -> Program:
        while rounds and self.inlining.can_go_on(budget):
            play = functools.partial(self.inlining.round, program=program, budget=budget)
            program, rounds = self.log.record(inlining.NAME, "search", play, self._take_program), rounds - 1
        return program

    def _measured(self, program: Program) -> Measured:
        (compiled,) = program.compiles.values()
        return Measured(Advice(sites=departures(program), generation=self.inlining.generation), compiled.graph)

    def _take_program(self, program: Program | None) -> Ending:
        return self._take(self._measured(program)) if program else Ending(self.others_size + self.size)

    def _take(self, measured: Measured) -> Ending:
        self.save(measured.advice)
        if measured.size < self.size:
            self.history.append(measured.advice)
            self.size = measured.size
        return Ending(self.others_size + self.size)
