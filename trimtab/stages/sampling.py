"""What every problem's rounds of sampled episodes share."""

import random
from collections.abc import Sequence

from trimtab.collect.collector import Batch
from trimtab.collect.episode import Episode
from trimtab.collect.monitor import distribution
from trimtab.results.report import Round
from trimtab.settings import Agent
from trimtab.stages.turn import Turn

_EPSILON = 0.05
_ROUND_SHARE = 0.015
"""Of the budget. In a larger corpus, a round takes a sample of the modules."""


def epsilon(agent: Agent) -> float | None:
    return _EPSILON if agent is Agent.DQN else None


def draw_modules(turn: Turn, chance: random.Random) -> list[str]:
    collector = turn.run.collector
    names = sorted(turn.training, key=lambda name: (name not in collector.owed, chance.random()))
    allowed = _ROUND_SHARE * turn.run.settings.seconds * collector.workers.size
    sample: list[str] = []
    for name in names:
        if allowed > 0 or len(sample) < 2 * collector.workers.size:
            sample.append(name)
            allowed -= collector.seconds[name]
    return sample


def reward(cost: float, baseline: float) -> float:
    return max(1 - (cost + 0.01) / (baseline + 0.01), -1.0)


def record(this: Round, batch: Batch, episodes: Sequence[Episode]) -> None:
    this.gate = {"waited_seconds": batch.waited, "cut": len(batch.cut), "finished": len(batch.results)}
    this.rewards = distribution([episode.reward for episode in episodes])
