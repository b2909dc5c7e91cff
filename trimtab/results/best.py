"""The best trajectory known for each module."""

import csv
import dataclasses
import io
import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Self

from trimtab.errors import Damaged
from trimtab.runtime.files import read_json, write_atomically, write_json


@dataclasses.dataclass(frozen=True)
class Best:
    reward: float
    """A cost: lower wins."""
    actions: tuple[float, ...]


class BestTrajectories:
    """Maps a module and an identifier to the cheapest trajectory seen. A tie keeps the earlier one."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], Best] = {}

    def __iter__(self) -> Iterator[tuple[str, str, Best]]:
        return ((module, identifier, best) for (module, identifier), best in sorted(self._entries.items()))

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, module: str, identifier: str) -> Best | None:
        return self._entries.get((module, identifier))

    def update(self, module: str, identifier: str, reward: float, actions: Sequence[float]) -> bool:
        """Say whether the trajectory was kept."""
        known = self.get(module, identifier)
        if not math.isfinite(reward) or (known is not None and known.reward <= reward):
            return False
        self._entries[module, identifier] = Best(reward, tuple(actions))
        return True

    def update_from_example(
        self, module: str, identifier: str, reward: float, example: bytes, action_name: str
    ) -> bool:
        """Like `update`, with the actions of a serialised SequenceExample. This loads TensorFlow."""
        from trimtab.learning.records import read_steps

        return self.update(module, identifier, reward, read_steps(example)[action_name].ravel().tolist())

    def merge(self, other: "BestTrajectories") -> None:
        for module, identifier, best in other:
            self.update(module, identifier, best.reward, best.actions)

    def only(self, names: Collection[str]) -> "BestTrajectories":
        """The entries of the modules with these names, whatever their code was."""
        chosen = BestTrajectories()
        chosen._entries = {key: best for key, best in self._entries.items() if name_in(key[0]) in names}
        return chosen

    def save(self, path: Path) -> None:
        nested: dict[str, dict[str, object]] = {}
        for module, identifier, best in self:
            nested.setdefault(module, {})[identifier] = {"reward": best.reward, "action_list": best.actions}
        write_json(path, nested)

    def write_csv(self, path: Path) -> None:
        text = io.StringIO()
        rows = ([_as_text(module), _as_text(identifier), *best.actions] for module, identifier, best in self)
        csv.writer(text, lineterminator="\n").writerows(rows)
        write_atomically(path, text.getvalue().encode(errors="backslashreplace"))

    @classmethod
    def load(cls, path: Path) -> Self:
        store, nested = cls(), read_json(path)
        shape = '{module: {identifier: {"reward": number, "action_list": [numbers]}}}'
        if not isinstance(nested, dict) or not all(isinstance(inner, dict) for inner in nested.values()):
            raise Damaged(f"{path} is not a best-trajectory file, which looks like {shape}.")
        for module, identified in nested.items():
            for identifier, entry in identified.items():
                actions = entry.get("action_list") if isinstance(entry, dict) else None
                if not (isinstance(actions, list) and all(map(_is_number, [entry.get("reward"), *actions]))):
                    raise Damaged(f"In {path}, the entry {module!r}, {identifier!r} does not fit {shape}.")
                store.update(module, identifier, entry["reward"], actions)
        return store


def name_in(key: str) -> str:
    """A unit's name, from its key."""
    return key.rpartition("@")[0]


def merge_files(sources: Sequence[Path], out: Path) -> Path:
    """Keep the cheapest trajectory of each entry. The earlier file wins a tie."""
    merged = BestTrajectories()
    for path in sources:
        merged.merge(BestTrajectories.load(path))
    merged.save(out)
    return out


def sink_csv(store: Path) -> Path:
    """Write a best-trajectory file as CSV, beside it."""
    BestTrajectories.load(store).write_csv(store.with_suffix(".csv"))
    return store.with_suffix(".csv")


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
