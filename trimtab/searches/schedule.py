"""Divide a turn among its kinds of round by what each is measured to earn."""

from collections.abc import Hashable, Mapping
from typing import Generic, NamedTuple, TypeVar

Kind = TypeVar("Kind", bound=Hashable)
_RECENT_ROUNDS = 2
"""They give a kind its rate."""
_FLOOR = 0.04
"""A kind that earns less than another still gets this share of the time, in case that has changed."""


class PastRound(NamedTuple, Generic[Kind]):
    kind: Kind
    seconds: float
    earned: float


class Schedule(Generic[Kind]):
    def __init__(self) -> None:
        self.rounds: list[PastRound[Kind]] = []

    def of(self, kind: Kind) -> list[PastRound[Kind]]:
        return [past for past in self.rounds if past.kind == kind]

    def choose(self, possible: Mapping[Kind, int]) -> Kind | None:
        """The next kind, or None if nothing earns any more. Each is spent after so many rounds without a gain."""
        earning = [kind for kind, patience in possible.items() if not self._is_spent(kind, patience)]
        if not earning:
            return None
        total = sum(past.seconds for past in self.rounds)
        for kind in possible:
            if sum(past.seconds for past in self.of(kind)) <= _FLOOR * total:
                return kind
        return max(earning, key=self._rate)

    def _is_spent(self, kind: Kind, patience: int) -> bool:
        recent = self.of(kind)[-patience:]
        return len(recent) == patience and not any(past.earned for past in recent)

    def _rate(self, kind: Kind) -> float:
        recent = self.of(kind)[-_RECENT_ROUNDS:]
        return sum(past.earned for past in recent) / max(sum(past.seconds for past in recent), 1e-9)
