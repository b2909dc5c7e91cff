"""Read a compile_commands.json."""

import dataclasses
import os
import shlex
from collections import Counter
from pathlib import Path

from trimtab.errors import UserError
from trimtab.files import read_json

DATABASE = "compile_commands.json"


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    """The source's path below the folder that all sources share; `#2` marks its second compile."""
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
    root = os.path.commonpath([Path(source).parent for _, source, _ in rows])
    seen: Counter[str] = Counter()
    entries = []
    for directory, source, argv in rows:
        seen[source] += 1
        name = os.path.relpath(source, root) + (f"#{seen[source]}" if seen[source] > 1 else "")
        entries.append(Entry(name, directory, source, argv))
    return entries


def _read_record(path: Path, number: int, record: object) -> tuple[str, str, tuple[str, ...]]:
    where = f"Entry {number} of {path}"
    if not isinstance(record, dict):
        raise UserError(f"{where} is not a JSON object.")
    for key in ("directory", "file"):
        if not isinstance(record.get(key), str):
            raise UserError(f'{where} has no "{key}".')
    argv = record.get("arguments")
    if argv is None and isinstance(record.get("command"), str):
        try:
            argv = shlex.split(record["command"])
        except ValueError as error:
            raise UserError(f'{where} has a "command" that a shell could not read: {error}.') from error
    if not (isinstance(argv, list) and argv and all(isinstance(word, str) for word in argv)):
        raise UserError(f'{where} needs a "command" string or an "arguments" list of strings.')
    directory = path.absolute().parent / record["directory"]
    return str(directory), os.path.normpath(directory / record["file"]), tuple(argv)
