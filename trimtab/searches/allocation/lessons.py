"""What a policy for register allocation is to clone."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from trimtab.collect.episode import Episode
from trimtab.collect.functions import Function
from trimtab.learning.policies import untrained_for_allocation
from trimtab.runtime.questions import ALLOCATION
from trimtab.searches.policies import Policies

_CLONED_STEPS = 40_000
_HEAVIEST = 20


def lesson(problem: str, episode: Episode, gain: float) -> Episode:
    """The steps that depart from the default share the gain between them."""
    departs = episode.extras["departs"]
    weight = 1 + departs * np.float32(min(gain / max(departs.sum(), 1), _HEAVIEST))
    return dataclasses.replace(episode, actions=ALLOCATION[problem].teach(episode.actions), extras={"weight": weight})


def start_from(policies: Policies, problem: str, default: Iterable[Mapping[str, Function]], seed: int) -> None:
    """An untrained policy, and the default's episodes as its first lessons, if there are any."""
    episodes = [function.episode for functions in default for function in functions.values() if function.episode]
    episodes = episodes[: 1 + np.searchsorted(np.cumsum([len(episode) for episode in episodes]), _CLONED_STEPS)]
    if episodes:
        policies.first_lessons = [lesson(problem, episode, 0) for episode in episodes]
        policies.best = policies.latest = untrained_for_allocation(problem, episodes, seed, policies.encoder)
