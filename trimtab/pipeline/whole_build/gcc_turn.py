"""One share of a run for programs that GCC builds: flags, flags by file, each flag's share, and passes by function."""

import dataclasses
import functools
from collections.abc import Callable, Collection

from trimtab.build.tuning import Tuning
from trimtab.execution.budget import Budget
from trimtab.execution.replica_requests import Trial
from trimtab.execution.replica_trials import ReplicaTrials
from trimtab.optimizers.flags.replica_search import ReplicaFlagSearch
from trimtab.optimizers.passes.gcc import GccPassSearch
from trimtab.pipeline.rounds import Ending, RoundLog
from trimtab.pipeline.whole_build.gcc_spaces import GccSpace
from trimtab.runtime.errors import CompileError
from trimtab.settings.choices import Problem

_FLAGS, _PASSES = Problem.FLAGS.value, Problem.PASSES.value
_PASS_TRIALS, _PASSES_SHARE = 120, 0.35
"""What is kept for the passes: these trials, or this share of the turn if that is less."""
_CLOSING_TRIALS = 2
_PATIENCE = 3


@dataclasses.dataclass
class GccTurn:
    trials: ReplicaTrials
    space: GccSpace
    log: RoundLog
    save: Callable[[Tuning], None]
    others_size: int
    seed: int
    size: int
    history: list[Tuning] = dataclasses.field(default_factory=list)
    """With the flags alone, and then with the passes too."""
    shares: dict[str, int | None] = dataclasses.field(default_factory=dict)

    def play(self, earlier: Tuning, problems: Collection[str], budget: Budget, rounds: float) -> None:
        """`rounds` bounds each stage on its own. Raises CompileError."""
        start = self.log.record(_FLAGS, "start", lambda _: self._start(earlier, budget), self._end_with)
        if start is None:
            return
        searches_passes = _PASSES in problems and self.space.tweaks
        for_passes = min(self.trials.seconds_for(_PASS_TRIALS), _PASSES_SHARE * budget.left) if searches_passes else 0
        closing = self.trials.seconds_for(_CLOSING_TRIALS * self.trials.workers)
        flags = ReplicaFlagSearch(
            self.trials, self.space.flags, self.space.sources, self.space.is_safe, start, self.seed
        )
        if _FLAGS in problems:
            self._search_flags(flags, earlier, budget.less(for_passes + closing), rounds)
        if flags.tuning:
            self.shares = self.log.record(
                _FLAGS, "audit", lambda _: flags.audit(budget.less(closing)), lambda _: self._end_flags(flags, earlier)
            )
            self.history.append(flags.tuning)
        self._search_passes((flags.tuning, flags.best), earlier, budget, rounds if searches_passes else 0)

    def _start(self, earlier: Tuning, budget: Budget) -> tuple[Tuning, Trial] | None:
        """None if the budget ends first."""
        known = [Tuning(), *filter(None, [self.space.within(earlier)])]
        outcomes = self.trials.measure(known, budget)
        if outcomes[0] is None and self.trials.fault:
            raise CompileError(self.trials.fault)
        sound = [(tuning, one) for tuning, one in zip(known, outcomes, strict=True) if one and not one.objection]
        return min(sound, key=lambda pair: pair[1].cost, default=None)

    def _search_flags(self, flags: ReplicaFlagSearch, earlier: Tuning, budget: Budget, rounds: float) -> None:
        """The time for the audit is kept back, and grows with the flags that are found."""

        def play(kind: str, kept_back: Callable[[], float]) -> None:
            played = 0
            while played < rounds and flags.can_go_on(own_budget := budget.less(kept_back())):
                step = functools.partial(flags.round, own_budget)
                self.log.record(_FLAGS, kind, lambda _: step(), lambda _: self._end_flags(flags, earlier))  # noqa: B023
                played += 1

        play("search", lambda: flags.audit_seconds + flags.by_file_seconds)
        flags.turn_to_files()
        play("files", lambda: flags.audit_seconds)

    def _search_passes(self, base: tuple[Tuning, Trial], earlier: Tuning, budget: Budget, rounds: float) -> None:
        space, searching = self.space, budget.less(self.trials.seconds_for(_CLOSING_TRIALS * self.trials.workers))
        ours = [name for name in base[1].functions if space.may_change(name)]
        passes = GccPassSearch(self.trials, space.tweaks, base, ours, limits_stack=space.limits_stack, seed=self.seed)
        passes.resume(earlier, searching)

        def end(_: object) -> Ending:
            self.save(passes.tuning())
            return Ending(self.others_size + base[1].size - passes.saved_bytes)

        saved = [passes.saved_bytes]
        while (
            len(saved) <= rounds
            and passes.can_go_on(searching)
            and saved[-1 - _PATIENCE :].count(saved[-1]) <= _PATIENCE
        ):
            self.log.record(_PASSES, "search", lambda _: passes.round(searching), end)
            saved.append(passes.saved_bytes)
        if passes.saved_bytes:
            tuning, _ = self.log.record(_PASSES, "link", lambda _: passes.finish(budget), self._end_with)
            self.history += [tuning] if tuning.skipped_passes else []

    def _end_flags(self, flags: ReplicaFlagSearch, earlier: Tuning) -> Ending:
        self.save(Tuning(flags.tuning.flags, earlier.skipped_passes))
        return self._end_with((flags.tuning, flags.best))

    def _end_with(self, measured: tuple[Tuning, Trial] | None) -> Ending:
        self.size = measured[1].size if measured else self.size
        return Ending(self.others_size + self.size)
