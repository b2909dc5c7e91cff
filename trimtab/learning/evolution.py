"""Evolution strategies for the inlining policy and the model. They need no gradient, and so no TensorFlow.

A round affords tens of compiles, which say nothing of thousands of weights. Only the last layer's weights for
inlining, or for a gain, therefore evolve, and the layers before them stay as cloning left them.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import Episode
from trimtab.runtime.inference.policy import Policy

Direction = NDArray[np.float64]

_NOISE = 1.0
"""The root mean square of what a perturbation adds to the score of inlining."""
_STEP = 2.0
_DOUBT = 8
"""A step counts as if this many more pairs had shown no difference, so that a few pairs move it little."""
_RIDGE = 0.01
"""Of the mean variance. It keeps a unit that hardly ever fires from getting a huge weight."""
_MOST_ROWS = 2000
"""Of each episode."""


class Evolution:
    def __init__(self, policy: Policy, episodes: Sequence[Episode], outputs: slice = slice(1, 2)) -> None:
        """The episodes show what the last layer sees, so that each direction can change the scores as much."""
        hidden = np.concatenate([policy.hidden(one.features, one.observations[:_MOST_ROWS]) for one in episodes])
        inputs = np.column_stack([hidden, np.ones(len(hidden))])
        variances, axes = np.linalg.eigh(inputs.T @ inputs / len(inputs))
        padded = variances + _RIDGE * variances.mean()
        axes_in_use = (variances / padded).sum()
        self._whitening = axes * _NOISE / np.sqrt(axes_in_use * padded)
        self.policy, self._outputs = policy, outputs
        self.lineage = {policy.identity}
        """The policies that it has passed through."""

    def directions(self, count: int, seed: int) -> Direction:
        """One in each row."""
        return np.random.default_rng(seed).standard_normal((count, len(self._whitening)))

    def moved(self, direction: Direction) -> Policy:
        *before, kernel, bias = self.policy.weights
        change, kernel, bias = self._whitening @ direction, kernel.copy(), bias.copy()
        kernel[:, self._outputs] += change[:-1, None]
        bias[self._outputs] += change[-1]
        return dataclasses.replace(self.policy, weights=(*before, kernel, bias))

    def step(self, directions: Direction, advantages: Sequence[float]) -> None:
        """An advantage is the size against a direction, less the size along it."""
        if not any(advantages):
            return
        scaled = np.array(advantages) / np.sqrt(np.mean(np.square(advantages)))
        self.policy = self.moved(_STEP * scaled @ directions / (len(scaled) + _DOUBT))
        self.lineage.add(self.policy.identity)
