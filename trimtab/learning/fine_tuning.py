"""Improve a model of savings with one of the agents, from decisions that have been measured.

Cloning learns each decision's class. The others choose which decisions to try, and each of those gets the bytes that
it saved, less a price. All start from the model as it is, and give one of the same form.
"""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from trimtab.collect.episode import STEP_REWARD, Episode
from trimtab.learning import savings
from trimtab.learning.evolution import Evolution
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.choices import Agent

_STEPS = 50
_PAIRS, _LESSONS_A_PAIR = 32, 2
_GAINS = slice(int(np.flatnonzero(savings.KEPT_BYTES)[0]), None)
_HELD_OUT_SHARE, _STRETCHES = 0.25, 8


def improvements(model: Policy, agent: Agent, lessons: Sequence[Episode], seed: int) -> Iterator[Policy]:
    """The model after each stretch of training, without end. Raises ValueError if the training diverges."""
    chance = np.random.default_rng(seed)
    if agent is Agent.ES:
        yield from _evolved(model, lessons, chance)
        return
    from trimtab.learning.trainer import Trainer

    with tempfile.TemporaryDirectory(prefix="trimtab-") as checkpoints:
        view, rate_share = (savings.NAME, savings.RATE_SHARE) if agent is Agent.BC else (savings.TRYING, 1.0)
        trainer = Trainer(Path(checkpoints), model, view, rate_share)
        while True:
            episodes = lessons if agent is Agent.BC else [_played(model, lesson, chance) for lesson in lessons]
            trainer.train(agent, episodes, _STEPS, int(chance.integers(2**31)))
            yield (model := dataclasses.replace(trainer.body.export(), trained_on=model.trained_on))


def _played(model: Policy, lesson: Episode, chance: np.random.Generator) -> Episode:
    odds = savings.worth(model, lesson.features, lesson.observations) / savings.PRICE + savings.LEAST_ODDS
    tries = chance.random(len(lesson)) < odds / (1 + odds)
    rewards = tries * (savings.kept(lesson) - savings.PRICE) / savings.REWARD_BYTES
    extras = {"logits": np.column_stack([np.zeros(len(lesson)), np.log(odds)]), STEP_REWARD: rewards}
    return dataclasses.replace(lesson, actions=tries.astype(np.int8), extras=extras)


def _evolved(model: Policy, lessons: Sequence[Episode], chance: np.random.Generator) -> Iterator[Policy]:
    evolution = Evolution(model, lessons, _GAINS)

    def reward(policy: Policy, lesson: Episode) -> float:
        tries = savings.worth(policy, lesson.features, lesson.observations) > savings.PRICE
        return float((savings.kept(lesson) - savings.PRICE)[tries].sum())

    while True:
        directions, advantages = evolution.directions(_PAIRS, int(chance.integers(2**31))), []
        for direction in directions:
            along, against = evolution.moved(direction), evolution.moved(-direction)
            drawn = (lessons[place] for place in chance.integers(len(lessons), size=_LESSONS_A_PAIR))
            advantages.append(sum(reward(along, lesson) - reward(against, lesson) for lesson in drawn))
        evolution.step(directions, advantages)
        yield evolution.policy


def fine_tuned(model: Policy, agent: Agent, lessons: Sequence[Episode], seed: int) -> Policy:
    """The version that best ranks some decisions which it has not learnt from. That may be the model as it was."""
    chance = np.random.default_rng(seed)
    is_held_out = [chance.random(len(lesson)) < _HELD_OUT_SHARE for lesson in lessons]
    training = [lesson.only(~held) for lesson, held in zip(lessons, is_held_out, strict=True) if not held.all()]
    held_out = [lesson.only(held) for lesson, held in zip(lessons, is_held_out, strict=True) if held.any()]
    versions = itertools.islice(improvements(model, agent, training, seed), _STRETCHES if training else 0)
    return max([model, *versions], key=lambda version: savings.merit(version, held_out))
