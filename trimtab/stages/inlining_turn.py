"""Inlining's turn. Its state is the run's, since all other problems build on it."""

from pathlib import Path

from trimtab.collect.episode import Episode, write_episodes
from trimtab.policy.policy import Policy
from trimtab.search import lessons
from trimtab.stages import best, explore, search, start
from trimtab.stages.turn import Turn


class InliningTurn(Turn):
    TRAINING_SHARE = 0.3

    @property
    def policy(self) -> Policy:
        return self.run.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        self.run.policy = policy

    @property
    def active(self) -> list[str]:
        return self.run.active

    @property
    def training(self) -> list[str]:
        return self.run.training

    def start(self) -> None:
        if self.active:
            start.warm_start(self)

    def pass_seconds(self) -> float:
        return self.run.collector.wall_seconds(self.active)

    def can_search(self) -> bool:
        return bool(search.affordable_modules(self.run))

    def search(self) -> bool:
        return search.search_decisions(self.run, self.latest_policy)

    def explore(self) -> list[Episode]:
        return explore.collect_episodes(self)

    def try_policy(self) -> None:
        explore.try_policy(self.run, self.latest_policy)

    def lessons(self) -> tuple[Path, ...]:
        if taught := lessons.from_best(self.run.program, self.training):
            write_episodes(self.shelf.lessons / "best.parquet", taught)
        return tuple(sorted(self.shelf.lessons.glob("*.parquet")))

    def save(self) -> None:
        best.save_best(self.run)
