"""Search one link's settings, each judged by the whole program.

Few of those that come from the compiler's own list change anything. They are tried in groups, and a group is split
only if it makes a difference.
"""

import dataclasses
import random
from collections import deque

from trimtab.build.link_units import LinkUnit
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import Measured, MeasureLink
from trimtab.optimizers.code_generation.space import Setting, Space

NAME = "code-generation"
_GROUP_SIZE = 6
_MARGIN = 1.15
"""On the time of a link, as the next may be slower than the last."""


class GenerationSearch:
    def __init__(self, unit: LinkUnit, space: Space, collector: Collector, seed: int = 0) -> None:
        self._unit, self._space, self._collector = unit, space, collector
        listed = random.Random(seed).sample(space.listed, len(space.listed))
        groups = (listed[start : start + _GROUP_SIZE] for start in range(0, len(listed), _GROUP_SIZE))
        self._untried: deque[list[Setting]] = deque([*([setting] for setting in space.known), *groups])

    def can_go_on(self, budget: Budget) -> bool:
        return bool(self._untried) and budget.left > _MARGIN * self._collector.seconds[self._unit.name]

    def round(self, best: Measured, budget: Budget) -> Measured:
        """One trial on each worker. The best is taken, and the other winners are tried again on top of it."""
        groups = [self._untried.popleft() for _ in range(min(self._collector.workers.size, len(self._untried)))]
        trials = (self._space.flipped(best.advice.generation, *group) for group in groups)
        requests = [MeasureLink(self._unit, dataclasses.replace(best.advice, generation=trial)) for trial in trials]
        answers = self._collector.collect("settings", requests, budget, listed=False, expendable=True).answers
        winners = []
        for group, outcome in zip(groups, map(answers.get, requests), strict=True):
            if len(group) == 1 and outcome and outcome.size < best.size:
                winners.append((group, outcome))
            elif len(group) > 1 and not (outcome and outcome.size == best.size):
                has_gained = outcome and outcome.size < best.size
                (self._untried.extendleft if has_gained else self._untried.extend)([group[::2], group[1::2]])
        winners.sort(key=lambda winner: winner[1].size)
        self._untried.extendleft(group for group, _ in winners[1:])
        return winners[0][1] if winners else best
