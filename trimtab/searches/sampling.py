"""What every problem's rounds of sampled episodes share."""

import bisect
import random
from collections.abc import Sequence

from trimtab.searches.search import Parts
from trimtab.settings.choices import Agent
from trimtab.workspace.monitor import distribution

_EPSILON = 0.05
_ROUND_SHARE = 0.02
"""Of the trials that there is time for. In a larger corpus, a round takes a sample of the parts."""
_FEWEST_PARTS = 16


def epsilon(agent: Agent) -> float | None:
    return _EPSILON if agent is Agent.DQN else None


def as_many_as_fit(names: Sequence[str], parts: Parts, room: float) -> list[str]:
    """The first of them, within so many whole trials."""
    return list(names[: bisect.bisect(range(len(names)), room, key=lambda last: parts.effort(names[: last + 1]))])


def draw_parts(names: Sequence[str], parts: Parts, room: float, chance: random.Random) -> list[str]:
    ordered = parts.working(chance.sample(names, len(names)))
    return max(as_many_as_fit(ordered, parts, _ROUND_SHARE * room), ordered[:_FEWEST_PARTS], key=len)


def reward(cost: float, baseline: float) -> float:
    return max(1 - (cost + 0.01) / (baseline + 0.01), -1.0)


def reward_facts(rewards: Sequence[float]) -> dict[str, float]:
    """Each percentile is the sample below it, so of a few samples none is the best."""
    return distribution(rewards) | ({"best": float(max(rewards))} if rewards else {})
