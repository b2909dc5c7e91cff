"""MLGO's vocabulary: a file FEATURE.buckets for each feature, with one quantile a line, in ascending order."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import Episode
from trimtab.errors import UserError
from trimtab.runtime.files import write_atomically
from trimtab.runtime.inference.quantiles import fit_edges

_SUFFIX = ".buckets"
_WRITTEN = 999
_MOST_BYTES = 1 << 20
_LARGEST = 2.0**38
"""Beyond any count that clang gives, and within what `Scorer` can rank."""


def write_buckets(folder: Path, episodes: Sequence[Episode], features: Sequence[str]) -> None:
    shares = np.arange(1, _WRITTEN + 1) / (_WRITTEN + 1)
    for name in features:
        quantiles = np.quantile(np.concatenate([e.column(name) for e in episodes]), shares, method="lower")
        write_atomically(folder / f"{name}{_SUFFIX}", "".join(f"{float(q)}\n" for q in quantiles).encode())


def _quantiles(path: Path) -> list[float]:
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is not a file of at most {_MOST_BYTES >> 20} MiB, as a vocabulary's are.")
    values: list[float] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            value = float(line)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise UserError(f"Line {number} of {path} is {line[:40]!r}. Each line should be one number, such as 12.5.")
        if values and value < values[-1]:
            raise UserError(f"Line {number} of {path} is less than the one before. The lines should ascend.")
        values.append(value)
    if not values:
        raise UserError(f"{path} is empty.")
    return values


def read_buckets(folder: Path) -> dict[str, NDArray[np.float32]]:
    """Each feature's edges, as many as a policy has."""
    paths = sorted(folder.glob(f"*{_SUFFIX}"))
    if not paths:
        raise UserError(f"{folder} is not a folder that holds {_SUFFIX} files.")
    return {path.stem: fit_edges([np.clip(_quantiles(path), -_LARGEST, _LARGEST)[:, None]])[0] for path in paths}
