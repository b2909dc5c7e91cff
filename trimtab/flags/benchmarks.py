"""Turn what `trimtab flags` is given into benchmarks, each with a build and a workspace of its own."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trimtab.corpus.database import DATABASE
from trimtab.demo import prepare_demo, prepare_lua
from trimtab.errors import UserError
from trimtab.files import cache_folder, digest, write_json
from trimtab.settings import FlagSettings
from trimtab.toolchain.command import SUFFIXES
from trimtab.toolchain.probe import locate, probe

ALL = "all"
KNOWN: dict[str, tuple[str, Callable[[Path, str], dict[str, str]]]] = {
    "fasttext": ("fastText 0.9.3, C++, checked by training a small model", prepare_demo),
    "lua": ("Lua 5.4, C, checked by its own test suite", prepare_lua),
}


def _compiler(settings: FlagSettings) -> tuple[Path, str]:
    """The compiler for what has no build of its own, and the level that is then the baseline."""
    if not (path := locate(settings.compiler, str(settings.path()))):
        raise UserError(f"The compiler {settings.compiler} is not installed. Install it, or give --compiler.")
    return path, "-Oz" if probe(path).is_clang else "-Os"


def _prepare(source: str, settings: FlagSettings) -> dict[str, str]:
    path = settings.path(source)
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


def list_benchmarks(sources: Sequence[str], settings: FlagSettings) -> dict[str, FlagSettings]:
    """By name. A lone one has the workspace itself; several each get a folder in it."""
    names = [name for s in sources for name in (KNOWN if s == ALL and not settings.path(s).exists() else [s])]
    found = {}
    for name in dict.fromkeys(names):
        changes = _prepare(name, settings)
        if len(set(names)) > 1:
            own = f"{Path(name).name}-{digest(str(settings.path(name)))[:6]}"
            changes["workspace"] = str(settings.folder / "benchmarks" / own)
        found[name] = settings.model_copy(update=changes)
    return found
