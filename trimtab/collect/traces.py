"""The compiler's own evictions, with opcodes, in one Parquet file a module."""

import dataclasses
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.allocation import Plan
from trimtab.collect.collector import Collector
from trimtab.collect.episode import OPCODES, Episode, read_episodes, write_episodes
from trimtab.collect.functions import Allocation
from trimtab.collect.job import Job
from trimtab.policy.encoder import Vocabulary
from trimtab.policy.quantiles import fit_edges
from trimtab.problems.eviction import Eviction

_AT_ONCE = 100
"""Modules whose traces are in memory together."""
_TRACED = Allocation({Eviction.NAME: Plan()}, recorded=Eviction.NAME, opcodes=True)


def trace_evictions(collector: Collector, jobs: Sequence[Job], folder: Path, until: float) -> dict[str, Path]:
    """The file of each module that finished in time and has a function with two decisions or more."""
    files = {}
    for start in range(0, len(jobs), _AT_ONCE):
        if time.monotonic() >= until:
            break
        part = [dataclasses.replace(job, allocation=_TRACED, sizes_only=True) for job in jobs[start : start + _AT_ONCE]]
        for job, result in collector.collect("eviction traces", part, until=until).results.items():
            episodes = [function.episode for function in result.functions.values() if function.episode]
            if any(len(episode) > 1 for episode in episodes):
                files[job.module.name] = folder / f"{job.module.identity}.parquet"
                write_episodes(files[job.module.name], episodes)
    return dict(sorted(files.items()))


def stream(files: Iterable[Path]) -> Iterator[Episode]:
    for path in files:
        yield from read_episodes(path)


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """What must be known of the training traces before a dataset can be made."""

    vocabulary: Vocabulary
    """The commonest opcode comes first."""
    features: tuple[str, ...]
    edges: NDArray[np.float32]
    pairs: int

    @classmethod
    def of(cls, files: Sequence[Path]) -> "Survey":
        counts, pairs, features = Counter[str](), 0, next(stream(files)).features

        def rows() -> Iterator[NDArray[np.float32]]:
            nonlocal pairs
            for path in files:
                episodes = read_episodes(path)
                pairs += sum(len(episode) - 1 for episode in episodes)
                for step in (step for episode in episodes for step in episode.extras[OPCODES]):
                    counts.update(step.replace(";", " ").split())
                yield np.concatenate([Eviction.rows(features, episode.observations) for episode in episodes])

        edges = fit_edges(rows())
        return cls(Vocabulary(tuple(name for name, _ in counts.most_common())), features, edges, pairs)
