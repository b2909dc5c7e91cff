"""Traces for the encoder, in Parquet files: choices among candidates, each of which has features and opcodes."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import OPCODES, Episode, read_episodes
from trimtab.runtime.inference.encoder import Vocabulary
from trimtab.runtime.inference.quantiles import fit_edges
from trimtab.runtime.questions.eviction import Eviction


def stream(files: Iterable[Path]) -> Iterator[Episode]:
    for path in files:
        yield from read_episodes(path)


@dataclasses.dataclass(frozen=True, eq=False)
class TraceSurvey:
    """What must be known of the training traces before a dataset can be made."""

    vocabulary: Vocabulary
    """The commonest opcode comes first."""
    features: tuple[str, ...]
    edges: NDArray[np.float32]
    pairs: int

    @classmethod
    def of(cls, files: Sequence[Path]) -> "TraceSurvey":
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
