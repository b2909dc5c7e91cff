"""A trained policy as plain arrays, and its inference."""

from __future__ import annotations

import dataclasses
import re
import struct
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.runtime.files import digest
from trimtab.runtime.inference.arrays import save_arrays, stored_arrays
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.quantiles import BASIS, normalise

FORMAT = 1
_HIDDEN = (64, 32)

Floats = NDArray[np.float32]


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """Quantile preprocessing, then dense layers with ReLU between them, giving a row of features its outputs.

    They are the scores of leaving and inlining a call, the score of one eviction candidate, or a priority's
    mean and deviation.
    """

    features: tuple[str, ...]
    edges: Floats
    weights: tuple[Floats, ...]
    """Each layer's kernel, then its bias."""
    trained_on: tuple[str, ...] = ()
    """The projects that a pretrained policy has seen."""
    encoder: Encoder | None = None
    """Supplies some of an eviction policy's features, from opcodes."""

    def __post_init__(self) -> None:
        if not all(np.isfinite(array).all() for array in (self.edges, *self.weights)):
            raise ValueError("a policy's weights must be finite")

    @cached_property
    def identity(self) -> str:
        return digest(*self.features, *(array.tobytes() for array in (self.edges, *self.weights)))

    @property
    def is_untrained(self) -> bool:
        return not self.weights[-2].any()

    def scores(self, features: Sequence[str], rows: NDArray[np.generic]) -> Floats:
        """Scores [row, action] for rows whose columns are `features`. A feature that they lack counts as 0."""
        padded = np.concatenate([rows, np.zeros((len(rows), 1), rows.dtype)], axis=1)
        return self.forward(normalise(padded[:, self.columns(features)], self.edges))

    def hidden(self, features: Sequence[str], rows: NDArray[np.generic]) -> Floats:
        """What the last layer sees of such rows."""
        without_last_layer = dataclasses.replace(self, weights=self.weights[:-2])
        return np.maximum(without_last_layer.scores(features, rows), 0)

    def columns(self, features: Sequence[str]) -> list[int]:
        """Where each of our features stands in `features`, or one past the end."""
        return [features.index(name) if name in features else len(features) for name in self.features]

    def forward(self, inputs: Floats) -> Floats:
        for layer in range(0, len(self.weights), 2):
            if layer:
                np.maximum(inputs, 0, out=inputs)
            inputs = inputs.dot(self.weights[layer])
            inputs += self.weights[layer + 1]
        return inputs

    def save(self, path: Path) -> None:
        named = {"features": self.features, "edges": self.edges, "trained_on": np.array(self.trained_on, str)}
        save_arrays(path, FORMAT, *self.weights, **named, **(self.encoder.arrays() if self.encoder else {}))

    @classmethod
    def load(cls, path: Path) -> Policy:
        with stored_arrays(path, FORMAT, "policy") as stored:
            count = sum(name.startswith("arr_") for name in stored)
            weights = tuple(stored[f"arr_{index}"] for index in range(count))
            features, trained_on = (tuple(stored[name].tolist()) for name in ("features", "trained_on"))
            encoder = Encoder.of(stored) if "opcodes" in stored else None
            return cls(features, stored["edges"], weights, trained_on, encoder)


class Scorer:
    """Scores raw int64 observations one at a time, as a compile needs them.

    All features are ranked by one search of one table, in which each has a stretch of its own. Template
    code asks the same question many times, so answers are remembered.
    """

    _STRETCH = 1 << 40

    def __init__(self, policy: Policy, features: Sequence[str]) -> None:
        self._forward = policy.forward
        self._columns = np.array(policy.columns(features))
        self._offsets = np.arange(len(policy.features)) * self._STRETCH
        # A whole number reaches an edge exactly when it reaches the edge's ceiling. One more edge, which no
        # value reaches, closes each stretch, so that a place in the table also names a row of `_inputs`.
        edges = np.pad(np.ceil(policy.edges).astype(np.int64), ((0, 0), (0, 1)), constant_values=self._STRETCH // 2)
        self._table = (edges + self._offsets[:, None]).ravel()
        self._inputs = np.tile(BASIS, (len(policy.features), 1))
        used = ("8s" if name in policy.features else "8x" for name in features)
        self._relevant = struct.Struct(re.sub("(8s)+", lambda run: f"{4 * len(run[0])}s", "".join(used))).unpack
        self._known: dict[tuple[bytes, ...], list[float]] = {}

    def __call__(self, observation: bytes) -> list[float]:
        key = self._relevant(observation)
        scores = self._known.get(key)
        if scores is None:
            values = np.frombuffer(observation + bytes(8), np.int64).take(self._columns)
            values += self._offsets
            inputs = self._inputs.take(self._table.searchsorted(values, "right"), axis=0, mode="clip")
            scores = self._known[key] = self._forward(inputs.ravel()).tolist()
        return scores


def untrained(features: Sequence[str], edges: Floats, seed: int, outputs: int = 2) -> Policy:
    """A policy with random hidden layers that gives 0 for every output."""
    random = np.random.default_rng(seed)
    widths = (len(features) * BASIS.shape[1], *_HIDDEN)
    weights = []
    for inputs, units in zip(widths, widths[1:]):
        weights += [random.normal(0, (2 / inputs) ** 0.5, (inputs, units)), np.zeros(units)]
    weights += [np.zeros((widths[-1], outputs)), np.zeros(outputs)]
    return Policy(tuple(features), edges, tuple(array.astype(np.float32) for array in weights))
