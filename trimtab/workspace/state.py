"""The small facts that outlast a run."""

from pathlib import Path
from typing import Any, TypeVar

from trimtab.runtime.files import read_versioned, write_json

FORMAT = 1
Value = TypeVar("Value")


class SavedState:
    """JSON values by name. Each belongs to the one part of trimtab that uses that name."""

    def __init__(self, path: Path, values: dict[str, Any] | None = None) -> None:
        self._path, self._values = path, values or {}

    @classmethod
    def load(cls, path: Path) -> "SavedState":
        return cls(path, read_versioned(path, FORMAT).get("state"))

    def get(self, name: str, default: Value) -> Value:
        value: Value = self._values.get(name, default)
        return value

    def put(self, **values: object) -> None:
        """They last once `save` is called."""
        self._values.update(values)

    def save(self) -> None:
        write_json(self._path, {"format": FORMAT, "state": self._values})
