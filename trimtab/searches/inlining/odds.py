"""What a move is expected to save, learned from the moves measured so far."""

import math
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from trimtab.searches.inlining.moves import Move

WIDTH = 1024
_SHRINKAGE = 8.0
_MEMORY = 0.85  # easy wins run out, so each round counts for less than the next
_LARGEST_GAIN = 100
RETRY_SHARE = 0.3
"""Of its worth, that a move keeps if it has lost before, on other code."""


def _step(value: float) -> int:
    """A signed logarithmic bucket."""
    return int(math.copysign(math.log2(1 + abs(value)), value))


def _traits(move: Move) -> list[int]:
    describe = _compound_traits if move.parts else _simple_traits
    return [zlib.crc32(repr(trait).encode()) % WIDTH for trait in describe(move)]


def _simple_traits(move: Move) -> tuple[object, ...]:
    decisions = move.decisions
    opinion = sum(decision.opinion for decision in decisions) / len(decisions)
    family = (move.action, move.decisive, move.retry)
    return (
        (*family, "kind", move.kind, decisions[0].default, decisions[0].reach.kept),
        (*family, "estimate", _step(move.estimate / 4)),
        (*family, "opinion", _step(opinion * 2)),
        (*family, "both", _step(move.estimate / 32), _step(opinion / 2)),
        (*family, "cost", _step(decisions[0].cost / 5)),
        (*family, "spread", _step(len(decisions)), len(move.atoms) > 3),
    )


def _compound_traits(move: Move) -> tuple[object, ...]:
    first, last = move.parts[0], move.parts[-1]
    family = (move.kind, first.action, last.action)
    return (
        (move.kind, move.retry),
        (*family, "parts", len(move.parts)),
        (*family, "kinds", first.kind, last.kind),
        (*family, "decisive", first.decisive, last.decisive),
        (*family, "loss", _step(move.estimate / 8)),
        (*family, "defaults", first.decisions[0].default, last.decisions[0].default),
    )


def _prior(move: Move) -> float:
    if move.parts:
        alone = 0.5 / (1 - min(move.estimate, 0) / 50)
    else:
        alone = 1.5 + math.tanh(move.decisions[0].opinion / 2) + min(max(move.estimate, 0), 60) / 3
    return RETRY_SHARE * alone if move.retry else alone


class Odds:
    """A ridge regression from a move's traits to its gain, a loss counting as 0 since it is not kept."""

    def __init__(self) -> None:
        self.gram = np.zeros((WIDTH, WIDTH), np.float32)
        self.moments = np.zeros(WIDTH, np.float32)

    def expect(self, moves: Sequence[Move]) -> NDArray[np.float64]:
        seen = np.flatnonzero(self.gram.diagonal())
        weights = np.zeros(WIDTH)
        weights[seen] = np.linalg.solve(
            self.gram[np.ix_(seen, seen)] + _SHRINKAGE * np.eye(len(seen)), self.moments[seen]
        )
        prior = np.array([_prior(move) for move in moves])
        learned = prior + weights[np.array([_traits(move) for move in moves])].sum(axis=1)
        return np.asarray(np.maximum(learned, prior / 20))

    def learn(self, gains: Mapping[Move, float]) -> None:
        self.gram *= _MEMORY
        self.moments *= _MEMORY
        for move, gain in gains.items():
            traits = _traits(move)
            np.add.at(self.gram, np.ix_(traits, traits), 1)
            np.add.at(self.moments, traits, min(max(gain, 0), _LARGEST_GAIN) - _prior(move))
