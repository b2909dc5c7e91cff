"""Turn what `trimtab flags` is given into benchmarks, each with a build and a workspace of its own."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trimtab.build.database import DATABASE
from trimtab.build.demo import prepare_demo, prepare_lua
from trimtab.errors import UserError
from trimtab.runtime.commands.command import SUFFIXES
from trimtab.runtime.files import cache_folder, digest, write_json
from trimtab.runtime.probe import locate, probe
from trimtab.settings.models import FlagSettings, RunOptions

ALL = "all"
KNOWN: dict[str, tuple[str, Callable[[Path, str], dict[str, str]]]] = {
    "fasttext": ("fastText 0.9.3, C++, checked by training a small model", prepare_demo),
    "lua": ("Lua 5.4, C, checked by its own test suite", prepare_lua),
}


def shared_options(settings: FlagSettings) -> RunOptions:
    """What the benchmarks have in common. The source is only the first one's."""
    return settings.pick(RunOptions, source=settings.sources[0], with_gcc=True)


def _compiler(settings: FlagSettings) -> tuple[Path, str]:
    """The compiler for what has no build of its own, and the level that is then the baseline."""
    if not (path := locate(settings.compiler, str(shared_options(settings).path()))):
        raise UserError(f"The compiler {settings.compiler} is not installed. Install it, or give --compiler.")
    return path, probe(path).toolchain.size_level


def _prepare(source: str, settings: FlagSettings) -> dict[str, str]:
    path = shared_options(settings).path(source)
    if source.lower() in KNOWN and not path.exists():
        return KNOWN[source.lower()][1](*_compiler(settings))
    if path.suffix not in SUFFIXES or path.is_dir():
        return {"source": source}
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    compiler, level = _compiler(settings)
    entry = {"directory": str(path.parent), "file": str(path), "arguments": [str(compiler), level, "-c", str(path)]}
    database = cache_folder() / "files" / digest(str(compiler), str(path)) / DATABASE
    write_json(database, [entry])
    return {"source": str(database)}


def list_benchmarks(settings: FlagSettings) -> dict[str, RunOptions]:
    """By name. A lone one has the workspace itself; several each get a folder in it."""
    shared, found = shared_options(settings), {}
    names = [name for s in settings.sources for name in (KNOWN if s == ALL and not shared.path(s).exists() else [s])]
    for name in dict.fromkeys(names):
        changes: dict[str, Any] = _prepare(name, settings)
        if len(set(names)) > 1:
            own = f"{Path(name).name}-{digest(str(shared.path(name)))[:6]}"
            changes["workspace"] = str(shared.folder / "benchmarks" / own)
        found[name] = dataclasses.replace(shared, **changes)
    return found
