"""Search GCC's flags on the linked programs: for all files and the LTO link, and then for the files that each suits."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from trimtab.build.tuning import EVERY_FILE, Tuning
from trimtab.execution.budget import Budget
from trimtab.execution.replica_requests import Trial
from trimtab.execution.replica_trials import ReplicaTrials
from trimtab.optimizers.audit import Sized, audit
from trimtab.optimizers.flags.replica_space import Change, ReplicaSpace
from trimtab.optimizers.groups import GroupQueue
from trimtab.runtime.sizes.measure import source_name

_TRIALS_A_ROUND = 12
_LEAST_PROMISE = 8
"""In bytes, of a flag for some of the files."""
_TRIALS_BY_FILE = 20
_AUDIT_PASSES = 2.5


class ReplicaFlagSearch:
    def __init__(
        self,
        trials: ReplicaTrials,
        space: ReplicaSpace,
        sources: Mapping[str, str],
        is_safe: Callable[[Sequence[str]], bool],
        start: tuple[Tuning, Trial],
        seed: int,
    ) -> None:
        """`sources` gives the file of each function. `is_safe` holds flags to the safeguards when they are together."""
        self._trials, self._sources, self._is_safe, self._seed = trials, sources, is_safe, seed
        self._untried = GroupQueue(
            [one for one in space.promising if one.flag not in start[0].flags], space.others, seed
        )
        self._by_file: dict[Change, int] = {}
        """What each promises."""
        self.tuning, self.best = start

    @property
    def by_file_seconds(self) -> float:
        return self._trials.seconds_for(min(len(self._by_file), _TRIALS_BY_FILE))

    @property
    def audit_seconds(self) -> float:
        return self._trials.seconds_for(round(_AUDIT_PASSES * (len(self.tuning.flags) + 1)))

    def can_go_on(self, budget: Budget) -> bool:
        return bool(self._untried) and budget.left > self._trials.seconds_for(1)

    def turn_to_files(self) -> None:
        ranked = sorted(self._by_file, key=lambda change: -self._by_file[change])
        self._untried, self._by_file = GroupQueue(ranked[:_TRIALS_BY_FILE], (), self._seed), {}

    def round(self, budget: Budget) -> None:
        for _ in range(0, _TRIALS_A_ROUND, self._trials.workers):
            if self.can_go_on(budget):
                self._try(self._untried.take(self._trials.workers), budget)

    def _try(self, groups: Sequence[list[Change]], budget: Budget) -> None:
        tunings = [self.tuning.with_flags(dict(group)) for group in groups]
        outcomes = self._trials.measure(tunings, budget, keeps_objects=groups[0][0].sources != EVERY_FILE)
        costs = [self._cost(tuning, outcome) for tuning, outcome in zip(tunings, outcomes, strict=True)]
        for (change, *others), outcome in zip(groups, outcomes, strict=True):
            if outcome and not others and change.sources == EVERY_FILE:
                self._note_files_that_gain(change.flag, outcome)
        if (place := self._untried.winner(groups, costs, self.best.cost)) is not None and (won := outcomes[place]):
            self.tuning, self.best = tunings[place], won

    def _cost(self, tuning: Tuning, outcome: Trial | None) -> int | None:
        if outcome is None or outcome.objection:
            return None
        return outcome.cost if outcome.cost >= self.best.cost or self._is_safe(list(tuning.flags)) else None

    def _note_files_that_gain(self, flag: str, outcome: Trial) -> None:
        gains = Counter[str]()
        for trial, sign in ((self.best, 1), (outcome, -1)):
            for name, cost in trial.functions.items():
                if source := self._sources.get(source_name(name)):
                    gains[source] += sign * cost.size
        promise = (+gains).total() - max(self.best.size - outcome.size, 0)
        if promise >= _LEAST_PROMISE and -gains:
            self._by_file[Change(flag, tuple(sorted(+gains)))] = promise

    def audit(self, budget: Budget) -> dict[str, int | None]:
        """Drop the flags that earn nothing, and give what each of the others earns."""
        start, known = self.tuning, dict[tuple[str, ...], Trial | None]({tuple(self.tuning.flags): self.best})

        def tuning_of(flags: Sequence[str]) -> Tuning:
            return Tuning({flag: start.flags[flag] for flag in flags})

        def measure(choices: Sequence[tuple[str, ...]]) -> list[Sized | None]:
            fresh = [choice for choice in choices if choice not in known]
            known.update(zip(fresh, self._trials.measure(list(map(tuning_of, fresh)), budget), strict=True))
            outcomes = (known[choice] for choice in choices)
            return [one and Sized(one.size, not one.objection and one.lack <= self.best.lack) for one in outcomes]

        shares = audit(tuple(start.flags), self.best.size, measure)
        self.tuning, self.best = tuning_of(tuple(shares)), known[tuple(shares)] or self.best
        return shares
