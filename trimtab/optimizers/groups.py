"""Try changes on top of the best so far: the promising ones alone, the rest in groups that are split if they matter."""

import random
from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

Change = TypeVar("Change")
_GROUP_SIZE = 6


class GroupQueue(Generic[Change]):
    def __init__(self, promising: Sequence[Change], others: Sequence[Change], seed: int) -> None:
        shuffled = random.Random(seed).sample(others, len(others))
        groups = (shuffled[start : start + _GROUP_SIZE] for start in range(0, len(shuffled), _GROUP_SIZE))
        self._untried: deque[list[Change]] = deque([*([change] for change in promising), *groups])

    def __bool__(self) -> bool:
        return bool(self._untried)

    def take(self, count: int) -> list[list[Change]]:
        return [self._untried.popleft() for _ in range(min(count, len(self._untried)))]

    def winner(self, groups: Sequence[list[Change]], sizes: Sequence[int | None], best: int) -> int | None:
        """The place of the single change that gained most. The other winners are to be tried again on top of it.

        A size is None where the trial failed.
        """
        winners = []
        for place, (group, size) in enumerate(zip(groups, sizes, strict=True)):
            has_gained = size is not None and size < best
            if len(group) == 1 and has_gained:
                winners.append(place)
            elif len(group) > 1 and size != best:
                (self._untried.extendleft if has_gained else self._untried.extend)([group[::2], group[1::2]])
        winners.sort(key=lambda place: sizes[place] or 0)
        self._untried.extendleft(groups[place] for place in winners[1:])
        return winners[0] if winners else None
