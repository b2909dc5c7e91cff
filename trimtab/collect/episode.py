"""Episodes, and their Parquet store."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.files import digest, write_atomically

_FEATURE, _EXTRA = "feature.", "extra."


@dataclasses.dataclass(frozen=True, eq=False)
class Episode:
    """The questions of one compile and the answers that it got."""

    module: str
    features: tuple[str, ...]
    observations: NDArray[Any]
    """[step, feature]"""
    actions: NDArray[Any]
    reward: float = 0.0
    extras: dict[str, NDArray[Any]] = dataclasses.field(default_factory=dict)
    """More values for each step: `logits`, or `loc` and `scale`, of the distribution that was sampled;
    `site`, `kind`, `target`, `caller` and `callee` in a traced episode; `weight` in a lesson."""

    @classmethod
    def silent(cls, module: str) -> "Episode":
        return cls(module, (), np.empty((0, 0), np.int64), np.empty(0, np.int8))

    def __len__(self) -> int:
        return len(self.actions)

    def column(self, feature: str) -> NDArray[Any]:
        return self.observations[:, self.features.index(feature)]


def trajectory_digest(actions: Sequence[float] | NDArray[Any]) -> str:
    return digest(np.asarray(actions, np.float32).tobytes())


def write_episodes(path: Path, episodes: Sequence[Episode]) -> None:
    """One row an episode, and one list column for each value that its steps have."""
    import pyarrow as pa  # workers hold episodes but never store them, and are spared its memory
    import pyarrow.parquet as pq

    steps = [
        {
            "action": episode.actions,
            **{_FEATURE + name: episode.observations[:, i] for i, name in enumerate(episode.features)},
            **{_EXTRA + name: values for name, values in episode.extras.items()},
        }
        for episode in episodes
    ]
    columns: dict[str, Any] = {"module": [e.module for e in episodes], "reward": [e.reward for e in episodes]}
    for name in dict.fromkeys(name for row in steps for name in row):
        cells = (row.get(name) for row in steps)
        columns[name] = [cell.tolist() if cell is not None and cell.ndim > 1 else cell for cell in cells]
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), buffer, compression="zstd")
    write_atomically(path, buffer.getvalue().to_pybytes())


def read_episodes(path: Path) -> list[Episode]:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path).read(use_threads=False)
    episodes = []
    for row in range(len(table)):
        cells = {name: table[name][row] for name in table.column_names}
        module, reward = cells.pop("module").as_py(), cells.pop("reward").as_py()
        steps = {name: _to_array(cell.values) for name, cell in cells.items() if cell.is_valid}
        features, extras = (
            {name.removeprefix(prefix): values for name, values in steps.items() if name.startswith(prefix)}
            for prefix in (_FEATURE, _EXTRA)
        )
        observations = np.stack(list(features.values()), axis=1) if features else np.empty((0, 0), np.int64)
        episodes.append(Episode(module, tuple(features), observations, steps["action"], reward, extras))
    return episodes


def _to_array(values: Any) -> NDArray[Any]:
    if values.type.num_fields:
        return np.array(values.to_pylist(), np.float32)
    return np.asarray(values.to_numpy(zero_copy_only=False))
