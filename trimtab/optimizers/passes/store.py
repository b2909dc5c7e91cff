"""The workspace's tweaks for modules. Those of an earlier version of a module will do, since all are measured."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

from trimtab.data.problem_files import PASSES_FILE, Note, move_aside
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.errors import Damaged
from trimtab.runtime.files import read_versioned, write_json

_FORMAT = 1


class PassStore:
    def __init__(self, workspace: Path, names: Collection[str], note: Note) -> None:
        """Only the tweaks of modules with these names are kept."""
        self._path = workspace / PASSES_FILE
        self.chosen: dict[str, CodeGeneration] = {}
        """By module."""
        try:
            stored = read_versioned(self._path, _FORMAT)["modules"] if self._path.exists() else {}
            self.chosen = {name: CodeGeneration.from_json(own) for name, own in stored.items() if name in names}
        except (Damaged, AttributeError, KeyError, TypeError):
            note(f"{self._path} is damaged. It is now {move_aside(self._path).name}, and what is published stays.")

    def save(self) -> None:
        modules = {name: dataclasses.asdict(own) for name, own in self.chosen.items() if own}
        if modules or self._path.exists():
            write_json(self._path, {"format": _FORMAT, "modules": modules})
