"""Try settings on top of the best so far: promising ones alone, the rest in groups that are split if they matter."""

import random
from collections import deque
from collections.abc import Sequence

from trimtab.searches.space import Setting

_GROUP_SIZE = 6


class GroupQueue:
    def __init__(self, promising: Sequence[Setting], others: Sequence[Setting], seed: int) -> None:
        shuffled = random.Random(seed).sample(others, len(others))
        self._promising = deque([setting] for setting in promising)
        self._others = deque(shuffled[start : start + _GROUP_SIZE] for start in range(0, len(shuffled), _GROUP_SIZE))

    def __bool__(self) -> bool:
        return bool(self._promising or self._others)

    @property
    def has_promising(self) -> bool:
        return bool(self._promising)

    def add(self, promising: Sequence[Setting]) -> None:
        self._promising.extend([setting] for setting in promising)

    def take(self, count: int) -> list[list[Setting]]:
        count = min(count, len(self._promising) + len(self._others))
        return [(self._promising or self._others).popleft() for _ in range(count)]

    def winner(self, groups: Sequence[list[Setting]], costs: Sequence[float], best: float) -> int | None:
        """The place of the single setting that gained most. The other winners are to be tried again on top of it."""
        winners = []
        for place, (group, cost) in enumerate(zip(groups, costs, strict=True)):
            if len(group) == 1 and cost < best:
                winners.append(place)
            elif len(group) > 1 and cost != best:
                (self._promising.extendleft if cost < best else self._others.extend)([group[::2], group[1::2]])
        winners.sort(key=costs.__getitem__)
        self._promising.extendleft(groups[place] for place in winners[1:])
        return winners[0] if winners else None
