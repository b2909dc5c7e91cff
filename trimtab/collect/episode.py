"""Episodes, and their Parquet store."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.errors import Damaged
from trimtab.runtime.files import digest, write_atomically
from trimtab.runtime.questions.inlining import IDENTIFIER

OPCODES = "opcodes"
"""The extra that holds an eviction step's opcode names: spaces between names, and `;` between candidates."""
STEP_REWARD = "reward"
"""The extra that gives each step a reward of its own. Without it, each has the episode's."""

_FEATURE, _EXTRA = "feature.", "extra."


@functools.cache
def _one_copy(features: tuple[str, ...]) -> tuple[str, ...]:
    """The names would otherwise be half of a short episode's memory."""
    return features


@dataclasses.dataclass(frozen=True, eq=False)
class Episode:
    """The questions about one module or, in register allocation, one function, and the answers that they got."""

    module: str
    features: tuple[str, ...]
    observations: NDArray[Any]
    """[step, feature], and for eviction [step, feature, candidate]"""
    actions: NDArray[Any]
    reward: float = 0.0
    extras: dict[str, NDArray[Any]] = dataclasses.field(default_factory=dict)
    """More values for each step: `logits`, or `loc` and `scale`, of the distribution that was sampled;
    `site`, `kind`, `target`, `caller` and `callee` in a traced episode; `weight` in a lesson;
    `departs` in register allocation, true where the action is not the default."""
    identifier: str = IDENTIFIER
    """The function, in register allocation."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", _one_copy(self.features))

    def __reduce__(self) -> tuple[Any, ...]:
        return Episode, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @classmethod
    def silent(cls, module: str) -> "Episode":
        return cls(module, (), np.empty((0, 0), np.int64), np.empty(0, np.int8))

    def __len__(self) -> int:
        return len(self.actions)

    def only(self, steps: NDArray[Any]) -> "Episode":
        extras = {name: values[steps] for name, values in self.extras.items()}
        return dataclasses.replace(
            self, observations=self.observations[steps], actions=self.actions[steps], extras=extras
        )

    def column(self, feature: str) -> NDArray[Any]:
        return self.observations[:, self.features.index(feature)]


def trajectory_digest(actions: Sequence[float] | NDArray[Any]) -> str:
    return digest(np.asarray(actions, np.float32).tobytes())


def shared_features(episodes: Sequence[Episode]) -> list[str]:
    """Those that all have, in the first one's order. Compilers of different versions send different features."""
    return [name for name in episodes[0].features if all(name in episode.features for episode in episodes)]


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
    columns: dict[str, Any] = {
        name: [getattr(e, name) for e in episodes] for name in ("module", "identifier", "reward")
    }
    for name in dict.fromkeys(name for row in steps for name in row):
        cells = [row.get(name) for row in steps]
        if all(cell is not None and cell.ndim == 2 for cell in cells):
            joined = np.concatenate([row[name] for row in steps])
            vectors = pa.ListArray.from_arrays(np.arange(len(joined) + 1) * joined.shape[1], joined.ravel())
            columns[name] = pa.ListArray.from_arrays(np.cumsum([0, *map(len, episodes)]), vectors)
        else:
            columns[name] = [cell.tolist() if cell is not None and cell.ndim > 1 else cell for cell in cells]
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), buffer, compression="zstd")
    write_atomically(path, buffer.getvalue().to_pybytes())


def read_episodes(path: Path) -> list[Episode]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise Damaged(f"{path} is missing or is not a whole Parquet file.") from error
    episodes = []
    for row in range(len(table)):
        cells = {name: table[name][row] for name in table.column_names}
        module, reward = cells.pop("module").as_py(), cells.pop("reward").as_py()
        identifier = cells.pop("identifier").as_py() if "identifier" in cells else IDENTIFIER
        steps = {name: _to_array(cell.values) for name, cell in cells.items() if cell.is_valid}
        features, extras = (
            {name.removeprefix(prefix): values for name, values in steps.items() if name.startswith(prefix)}
            for prefix in (_FEATURE, _EXTRA)
        )
        observations = np.stack(list(features.values()), axis=1) if features else np.empty((0, 0), np.int64)
        episodes.append(Episode(module, tuple(features), observations, steps["action"], reward, extras, identifier))
    return episodes


def _to_array(values: Any) -> NDArray[Any]:
    if values.type.num_fields:
        return np.asarray(values.flatten(), np.float32).reshape(len(values), -1 if len(values) else 0)
    return np.asarray(values.to_numpy(zero_copy_only=False))
