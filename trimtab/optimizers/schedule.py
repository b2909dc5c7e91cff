"""Divide a turn among its kinds of round by what each is measured to earn."""

import enum
from collections.abc import Collection, Mapping
from typing import Generic, NamedTuple, TypeVar


class Kind(enum.StrEnum):
    """The rounds of a turn that trains a policy."""

    SEARCH = "search"
    """Flip decisions of the best trajectories."""
    EXPLORE = "explore"
    """Sample episodes for PPO or DQN, or perturbed policies for ES."""
    POLICY = "policy"
    """Compile everything with the newest policy."""


class PastRound(NamedTuple):
    kind: str
    seconds: float
    earned: float


Name = TypeVar("Name", bound=str)
PATIENCE = {Kind.SEARCH: 6, Kind.EXPLORE: 2, Kind.POLICY: 2}
_FLOOR = 0.04
"""A kind that earns less than another still gets this share of the time, in case that has changed."""


class Schedule(Generic[Name]):
    def __init__(self, patience: Mapping[Name, int], recent: int = 3) -> None:
        """`patience` gives the rounds in a row without a gain after which a kind counts as spent.

        A kind's rate is that of its `recent` last rounds.
        """
        self._patience, self._recent = patience, recent
        self.rounds: list[PastRound] = []

    def of(self, kind: str) -> list[PastRound]:
        return [past for past in self.rounds if past.kind == kind]

    def is_spent(self, kind: Name) -> bool:
        recent = self.of(kind)[-self._patience[kind] :]
        return len(recent) == self._patience[kind] and not any(past.earned for past in recent)

    def choose(self, possible: Collection[Name]) -> Name | None:
        """The next kind, or None if nothing earns any more."""
        ready = [kind for kind in self._patience if kind in possible]
        if all(self.is_spent(kind) for kind in ready):
            return None
        total = sum(past.seconds for kind in self._patience for past in self.of(kind))
        for kind in ready:
            if sum(past.seconds for past in self.of(kind)) <= _FLOOR * total:
                return kind
        return max((kind for kind in ready if not self.is_spent(kind)), key=self._rate)

    def _rate(self, kind: Name) -> float:
        recent = self.of(kind)[-self._recent :]
        return sum(past.earned for past in recent) / max(sum(past.seconds for past in recent), 1e-9)
