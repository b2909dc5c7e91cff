"""What every problem's rounds of sampled episodes share."""

import random
from collections.abc import Sequence
from typing import Any

from trimtab.data.monitor import distribution
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Batch, Collector
from trimtab.settings.choices import Agent

EPISODES = "episodes"
"""The kind of file that each shard of such a round writes."""
_EPSILON = 0.05
_ROUND_SHARE = 0.015
"""Of the budget. In a larger corpus, a round takes a sample of the units."""


def epsilon(agent: Agent) -> float | None:
    return _EPSILON if agent is Agent.DQN else None


def draw_units(names: Sequence[str], collector: Collector, budget: Budget, chance: random.Random) -> list[str]:
    """Those that the gate cut last time go first."""
    ordered = sorted(names, key=lambda name: (name not in collector.owed, chance.random()))
    allowed = _ROUND_SHARE * budget.total * collector.workers.size
    sample: list[str] = []
    for name in ordered:
        if allowed > 0 or len(sample) < 2 * collector.workers.size:
            sample.append(name)
            allowed -= collector.seconds[name]
    return sample


def reward(cost: float, baseline: float) -> float:
    return max(1 - (cost + 0.01) / (baseline + 0.01), -1.0)


def reward_facts(rewards: Sequence[float]) -> dict[str, float]:
    """Each percentile is the sample below it, so of a few samples none is the best."""
    return distribution(rewards) | ({"best": float(max(rewards))} if rewards else {})


def gate_facts(batch: Batch[Any]) -> dict[str, float]:
    return {"waited_seconds": batch.waited, "cut": len(batch.cut), "finished": len(batch.answers)}
