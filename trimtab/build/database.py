"""Read a compile_commands.json."""

import dataclasses
import itertools
import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import UserError
from trimtab.runtime.commands.command import LAUNCHERS
from trimtab.runtime.files import read_json

DATABASE = "compile_commands.json"
MAX_COMMAND = 512 << 10
"""Characters in one entry's "command". Linux gives a shell at most a quarter of that."""

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_NO_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_ADVISOR_OPTION = re.compile(r"-(enable-ml-inliner|.*-interactive-|ml-advisor-|regalloc-enable-.*advisor|trimtab-)")


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    """The source's path below the folder that all sources share; `#2` marks its second compile."""
    directory: str
    source: str
    argv: tuple[str, ...]
    stored: tuple[Path, ...] = ()
    """Bitcode that stands in for the source and, for ThinLTO, its index."""


class _Row(NamedTuple):
    directory: str
    source: str
    argv: tuple[str, ...]


def read_database(path: Path) -> list[Entry]:
    records = read_json(path)
    if not isinstance(records, list):
        raise UserError(f"{path} is not a compilation database: it should hold a JSON list of commands.")
    if not records:
        raise UserError(f"{path} is empty. Generate it again from a clean build.")
    # A database that was appended to can hold the very same command twice; linking it twice would fail.
    rows = list(dict.fromkeys(_read_record(path, number, record) for number, record in enumerate(records, 1)))
    # Bear also hears the compile that clang's driver starts.
    rows = [row for row in rows if row.argv[1:2] != ("-cc1",)] or rows
    root = os.path.commonpath([Path(row.source).parent for row in rows])
    seen: Counter[str] = Counter()
    entries = []
    for directory, source, argv in rows:
        seen[source] += 1
        name = os.path.relpath(source, root) + (f"#{seen[source]}" if seen[source] > 1 else "")
        entries.append(Entry(name, directory, source, argv))
    return entries


def _read_record(path: Path, number: int, record: object) -> _Row:
    where = f"Entry {number} of {path}"
    if not isinstance(record, dict):
        raise UserError(f"{where} is not a JSON object.")
    for key in ("directory", "file"):
        if not isinstance(record.get(key), str):
            raise UserError(f'{where} has no "{key}".')
    argv = record.get("arguments")
    if argv is None and isinstance(record.get("command"), str):
        if len(record["command"]) > MAX_COMMAND:
            raise UserError(f'{where} has a "command" of over {MAX_COMMAND:,} characters. Use a response file.')
        try:
            argv = shlex.split(record["command"])
        except ValueError as error:
            raise UserError(f'{where} has a "command" that a shell could not read: {error}.') from error
    if not (isinstance(argv, list) and argv and all(isinstance(word, str) for word in argv)):
        raise UserError(f'{where} needs a "command" string or an "arguments" list of strings.')
    if found := _NO_TEXT.search("".join([record["directory"], record["file"], *argv])):
        raise UserError(f"{where} holds the character {found[0]!a}, which no command or path can.")
    directory = path.absolute().parent / record["directory"]
    return _Row(str(directory), os.path.normpath(directory / record["file"]), _bare(argv))


def _bare(argv: Sequence[str]) -> tuple[str, ...]:
    """The compiler's command: without what stands in front of it, or what trimtab-cc added before Bear heard it."""
    front = {*LAUNCHERS, "env"}
    words = tuple(itertools.dropwhile(lambda word: Path(word).name in front or _ASSIGNMENT.match(word), argv))
    if any(word.startswith("-inliner-interactive-channel-base=") for word in words):
        added = {i for i, word in enumerate(words) if words[i - 1] == "-mllvm" and _ADVISOR_OPTION.match(word)}
        words = tuple(word for i, word in enumerate(words) if i not in added and i + 1 not in added)
    return words or tuple(argv)
