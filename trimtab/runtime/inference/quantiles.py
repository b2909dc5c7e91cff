"""Quantile preprocessing: a feature becomes its rank x among training values, with x squared and its root."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

EDGES = 127
EXPANSION = 3
_RANKS = np.arange(EDGES + 1, dtype=np.float32) / EDGES
BASIS = np.stack([_RANKS, _RANKS**2, np.sqrt(_RANKS)], axis=1) - np.float32(0.5)
"""The network's inputs for a value that has reached a given number of edges."""


def fit_edges(
    chunks: Iterable[NDArray[np.generic]], *, sample_size: int = 100_000, seed: int = 0
) -> NDArray[np.float32]:
    """Edges [feature, EDGES] from chunks of rows, holding only a uniform sample of them in memory.

    Values that are not finite are left out. A feature with no finite value is treated as constant.
    """
    random = np.random.default_rng(seed)
    sample: NDArray[np.float32] | None = None
    lots = np.empty(0)
    for chunk in chunks:
        rows = chunk.astype(np.float32)
        sample = rows if sample is None else np.concatenate([sample, rows])
        lots = np.concatenate([lots, random.random(len(rows))])
        if len(lots) > sample_size:
            drawn = np.argpartition(lots, sample_size)[:sample_size]
            sample, lots = sample[drawn], lots[drawn]
    if sample is None:
        raise ValueError("quantiles need at least one row")
    edges = np.zeros((sample.shape[1], EDGES), np.float32)
    for index, column in enumerate(sample.T):
        if len(finite := column[np.isfinite(column)]):
            edges[index] = np.quantile(finite, np.linspace(0, 1, EDGES), method="lower")
    return edges


def normalise(rows: NDArray[np.generic], edges: NDArray[np.float32]) -> NDArray[np.float32]:
    """Inputs [row, feature * EXPANSION]. NaN ranks lowest, and infinities at their ends."""
    values = np.where(np.isnan(rows), -np.inf, rows).astype(np.float32)
    reached = [np.searchsorted(edge, column, side="right") for edge, column in zip(edges, values.T)]
    return np.asarray(BASIS[np.stack(reached, axis=1)].reshape(len(rows), len(edges) * EXPANSION))
