"""The compiles that a workspace keeps, so that a run repeats only those of changed code."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

from trimtab.build.units import LinkInput, Unit
from trimtab.collect.compiled import PLAIN, Compiled
from trimtab.collect.episode import read_episodes, write_episodes
from trimtab.collect.functions import Function
from trimtab.errors import CompileError, UserError
from trimtab.objects.atoms import read_atoms
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.files import read_json, write_atomically, write_json


class CompileCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._wanted: dict[str, set[Path]] = {}

    def path(self, identity: str, label: str) -> Path:
        return self._folder / f"{identity}-{label}.o"

    def _store(self, unit: LinkInput, compiled: Compiled) -> Path:
        path = self.path(unit.identity, compiled.label)
        if not path.exists():
            write_episodes(path.with_suffix(".parquet"), [compiled.episode])
            if compiled.functions or compiled.flags or compiled.generation:
                functions = {name: function.to_json() for name, function in compiled.functions.items()}
                advice = {"tuning": compiled.flags, "generation": dataclasses.asdict(compiled.generation)}
                write_json(path.with_suffix(".json"), {"functions": functions, **advice})
            write_atomically(path, compiled.object_code)  # last, as it vouches for the others
        return path

    def read(self, identity: str, label: str | None) -> Compiled | None:
        """None also if the compile is damaged. It is then forgotten, to be made again."""
        path = self.path(identity, label or "")
        if not path.exists():
            return None
        with contextlib.suppress(CompileError, UserError, AttributeError, LookupError, TypeError):
            if (compiled := _read(path, identity, is_plain=label == PLAIN)).label == label:
                return compiled
        path.unlink()
        return None

    def recall(self, unit: Unit, label: str | None) -> Compiled | None:
        """Like `read`, and None for a compile that breaks a safeguard."""
        compiled = self.read(unit.identity, label)
        return None if compiled and unit.guarantees and unit.guarantees.breach_by(compiled.object_code) else compiled

    def keep(self, purpose: str, compiles: Iterable[tuple[LinkInput, Compiled]]) -> None:
        """Store the compiles that are now needed for one purpose. `prune` spares them."""
        self._wanted[purpose] = {self._store(unit, compiled) for unit, compiled in compiles}

    def prune(self) -> None:
        wanted = set[Path]().union(*self._wanted.values())
        for path in sorted(self._folder.glob("*"), key=lambda path: path.suffix != ".o"):
            if path.with_suffix(".o") not in wanted:
                path.unlink()


def _read(path: Path, identity: str, *, is_plain: bool) -> Compiled:
    code, advice = path.read_bytes(), path.with_suffix(".json")
    stored = read_json(advice) if advice.exists() else {"functions": {}, "tuning": ()}
    functions = {name: Function.from_json(function) for name, function in stored["functions"].items()}
    episode = read_episodes(path.with_suffix(".parquet"))[0]
    generation = CodeGeneration.from_json(stored["generation"]) if "generation" in stored else CodeGeneration()
    graph = read_atoms(code, identity)
    return Compiled(code, graph, episode, functions, tuple(stored["tuning"]), is_plain, generation=generation)
