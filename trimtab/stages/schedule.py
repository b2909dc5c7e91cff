"""Divide the budget among the stages by what each is measured to earn."""

import enum
from collections.abc import Collection

from trimtab.results.report import Round


class Stage(enum.StrEnum):
    SEARCH = "search"
    """Flip decisions of the best trajectories."""
    EXPLORE = "explore"
    """Sample episodes for PPO or DQN."""
    POLICY = "policy"
    """Compile everything with the newest policy."""


_FLOOR = 0.04
"""A stage that earns less than another still gets this share of the time, in case that has changed."""
_PATIENCE = {Stage.SEARCH: 6, Stage.EXPLORE: 2, Stage.POLICY: 2}
"""The rounds in a row without a gain after which a stage counts as spent."""
_RECENT = 3


class Schedule:
    def __init__(self) -> None:
        self.rounds: list[Round] = []

    def of(self, stage: Stage) -> list[Round]:
        return [done for done in self.rounds if done.stage == stage]

    def is_spent(self, stage: Stage) -> bool:
        recent = self.of(stage)[-_PATIENCE[stage] :]
        return len(recent) == _PATIENCE[stage] and not any(done.earned for done in recent)

    def choose(self, possible: Collection[Stage]) -> Stage | None:
        """The next stage, or None if nothing earns any more."""
        ready = [stage for stage in Stage if stage in possible]
        if all(self.is_spent(stage) for stage in ready):
            return None
        total = sum(done.seconds for done in self.rounds)
        for stage in ready:
            if sum(done.seconds for done in self.of(stage)) <= _FLOOR * total:
                return stage
        return max((stage for stage in ready if not self.is_spent(stage)), key=self._rate)

    def _rate(self, stage: Stage) -> float:
        recent = self.of(stage)[-_RECENT:]
        return sum(done.earned for done in recent) / sum(done.seconds for done in recent)
