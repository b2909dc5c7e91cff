"""Lessons: decisions labelled with the better action and weighted by bytes, for the policy to clone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from trimtab.collect.episode import Episode
from trimtab.collect.program import Program
from trimtab.searches.inlining.moves import Move, reaches

_HEAVIEST = 150.0
"""Bytes. One huge effect must not drown the rest."""
_UNMEASURED = 2.0
"""What a decision of a best trajectory is taken to be worth."""


def _lesson(episode: Episode, steps: Sequence[int], actions: Sequence[int], weights: Sequence[float]) -> Episode:
    extras = {"weight": np.array(weights, np.float32)}
    observations = episode.observations[list(steps)]
    return Episode(episode.module, episode.features, observations, np.array(actions, np.int8), extras=extras)


def from_effects(gains: Mapping[Move, float], program: Program, modules: Collection[str]) -> list[Episode]:
    """Call this before the program takes the moves. A move's bytes are shared among its decisions."""
    rows: dict[str, list[tuple[int, int, float]]] = defaultdict(list)
    for move, gain in gains.items():
        better = move.action if gain > 0 else 1 - move.action
        for decision in move.decisions:
            if gain and not move.parts and decision.module in modules:
                rows[decision.module].append((decision.step, better, min(abs(gain) / len(move.decisions), _HEAVIEST)))
    return [_lesson(program[name].episode, *zip(*found, strict=True)) for name, found in rows.items()]


def from_best(program: Program, modules: Collection[str]) -> list[Episode]:
    """The decisions of the best trajectories, less those in code that the link drops."""
    lessons = []
    for name in modules:
        episode = program[name].episode
        if live := reaches(program[name], program.image):
            steps = [step for step, caller in enumerate(episode.extras["caller"]) if caller in live]
            lessons.append(_lesson(episode, steps, episode.actions[steps].tolist(), [_UNMEASURED] * len(steps)))
    return lessons
