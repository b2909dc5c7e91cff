"""Divide a turn among its kinds of round by what each is measured to earn."""

import enum
from collections.abc import Collection
from typing import NamedTuple


class Kind(enum.StrEnum):
    SEARCH = "search"
    """Flip decisions of the best trajectories."""
    EXPLORE = "explore"
    """Sample episodes for PPO or DQN."""
    POLICY = "policy"
    """Compile everything with the newest policy."""


class PastRound(NamedTuple):
    kind: str
    seconds: float
    earned: float


_FLOOR = 0.04
"""A kind that earns less than another still gets this share of the time, in case that has changed."""
_PATIENCE = {Kind.SEARCH: 6, Kind.EXPLORE: 2, Kind.POLICY: 2}
"""The rounds in a row without a gain after which a kind counts as spent."""
_RECENT = 3


class Schedule:
    def __init__(self) -> None:
        self.rounds: list[PastRound] = []

    def of(self, kind: Kind) -> list[PastRound]:
        return [past for past in self.rounds if past.kind == kind]

    def is_spent(self, kind: Kind) -> bool:
        recent = self.of(kind)[-_PATIENCE[kind] :]
        return len(recent) == _PATIENCE[kind] and not any(past.earned for past in recent)

    def choose(self, possible: Collection[Kind]) -> Kind | None:
        """The next kind, or None if nothing earns any more."""
        ready = [kind for kind in Kind if kind in possible]
        if all(self.is_spent(kind) for kind in ready):
            return None
        total = sum(past.seconds for kind in Kind for past in self.of(kind))
        for kind in ready:
            if sum(past.seconds for past in self.of(kind)) <= _FLOOR * total:
                return kind
        return max((kind for kind in ready if not self.is_spent(kind)), key=self._rate)

    def _rate(self, kind: Kind) -> float:
        recent = self.of(kind)[-_RECENT:]
        return sum(past.earned for past in recent) / max(sum(past.seconds for past in recent), 1e-9)
