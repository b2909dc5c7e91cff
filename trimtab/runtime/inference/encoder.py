"""The live-range encoder as plain arrays: a small transformer that turns a candidate's opcodes into 16 numbers."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.runtime.files import digest
from trimtab.runtime.inference.arrays import save_arrays, stored_arrays

FORMAT = 1
PAD, MASK, UNK = range(3)
RESERVED = 3
LENGTH = 64
LAYERS, HEADS, WIDTH, ENCODING = 2, 2, 32, 16
FEATURES = tuple(f"encoding_{index}" for index in range(ENCODING))
EPSILON = 1e-5
REACH = 8
OFFSETS = (np.arange(LENGTH) - np.arange(LENGTH)[:, None]).clip(-REACH, REACH) + REACH
"""From one opcode to another. Each head learns a bias for each offset, which finds neighbours far sooner."""


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Keyed by name, since opcodes' numbers differ between versions of LLVM."""

    names: tuple[str, ...]

    def __len__(self) -> int:
        return RESERVED + len(self.names)

    @functools.cached_property
    def _tokens(self) -> dict[str, int]:
        return {name: token for token, name in enumerate(self.names, RESERVED)}

    def tokens(self, opcodes: str) -> list[int]:
        return [self._tokens.get(name, UNK) for name in opcodes.split()[:LENGTH]]


def _normed(units: NDArray[Any]) -> Any:
    return (units - units.mean(-1, keepdims=True)) / np.sqrt(units.var(-1, keepdims=True) + EPSILON)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    vocabulary: Vocabulary
    weights: Mapping[str, NDArray[np.float32]]
    _known: dict[str, NDArray[np.float32]] = dataclasses.field(default_factory=dict, repr=False)

    @functools.cached_property
    def identity(self) -> str:
        return digest(*self.vocabulary.names, *(self.weights[name].tobytes() for name in sorted(self.weights)))

    def encode(self, opcodes: str) -> NDArray[np.float32]:
        """`opcodes` are names joined by spaces. With none, the encoding is 0."""
        if opcodes not in self._known:
            tokens = self.vocabulary.tokens(opcodes)
            self._known[opcodes] = self._forward(tokens) if tokens else np.zeros(ENCODING, np.float32)
        return self._known[opcodes]

    def _dense(self, name: str, units: NDArray[Any]) -> Any:
        return units @ self.weights[f"{name}.kernel"] + self.weights[f"{name}.bias"]

    def _forward(self, tokens: list[int]) -> NDArray[np.float32]:
        count, weights = len(tokens), self.weights
        units = weights["tokens"][tokens] + weights["from_start"][:count] + weights["from_end"][:count][::-1]
        for layer in range(LAYERS):
            projected = self._dense(f"attend{layer}", _normed(units)).reshape(len(tokens), 3, HEADS, -1)
            query, key, value = projected.transpose(1, 2, 0, 3)
            logits = query @ key.transpose(0, 2, 1) / (WIDTH // HEADS) ** 0.5
            logits += weights[f"offsets{layer}"][:, OFFSETS[:count, :count]]
            attention = np.exp(logits - logits.max(-1, keepdims=True))
            mixed = attention / attention.sum(-1, keepdims=True) @ value
            units += self._dense(f"merge{layer}", mixed.transpose(1, 0, 2).reshape(len(tokens), WIDTH))
            units += self._dense(f"narrow{layer}", np.maximum(self._dense(f"widen{layer}", _normed(units)), 0))
        return np.asarray(self._dense("encode", _normed(units).mean(0)), np.float32)

    def extend(
        self, features: Sequence[str], table: NDArray[Any], opcodes: Sequence[Sequence[str]]
    ) -> tuple[tuple[str, ...], NDArray[Any]]:
        """Add the encodings of `opcodes` [step, candidate] to a table [step, feature, candidate]."""
        encodings = np.array([[self.encode(names) for names in step] for step in opcodes])
        return (*features, *FEATURES), np.concatenate([table, encodings.transpose(0, 2, 1)], axis=1)

    def arrays(self) -> dict[str, Any]:
        return {"opcodes": np.array(self.vocabulary.names, str)} | {f"encoder.{k}": v for k, v in self.weights.items()}

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Encoder":
        weights = {name.removeprefix("encoder."): arrays[name] for name in arrays if name.startswith("encoder.")}
        return cls(Vocabulary(tuple(arrays["opcodes"].tolist())), weights)

    def save(self, path: Path) -> None:
        save_arrays(path, FORMAT, **self.arrays())

    @classmethod
    def load(cls, path: Path) -> "Encoder":
        with stored_arrays(path, FORMAT, "encoder", "Run `trimtab encoder` to train one.") as stored:
            return cls.of(stored)
