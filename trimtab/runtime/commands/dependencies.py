"""Add an entry to the dependency file that a compile wrote, so that the build tool sees a new result."""

from __future__ import annotations

import os
import re
from pathlib import Path

from trimtab.runtime.commands.command import Command

_END_OF_RULE = re.compile(rb"(?<!\\)\n")


def dependency_files(command: Command) -> list[Path]:
    if command.links:
        return []
    if passed_on := command.last(r"-Wp,-MM?D,[^,]+(,.*)?"):
        return [Path(passed_on.split(",")[2])]
    if not command.last(r"-MM?D|--write(-user)?-dependencies"):
        return []
    if named := command.last(r"-MF.+"):
        return [Path(named.removeprefix("-MF"))]
    return [Path(command.output or Path(name).name).with_suffix(".d") for name in command.inputs]


def add_dependency(file: Path, stamp: Path) -> None:
    """The stamp also gets an empty rule, as with -MP, so that make goes on when it has been moved or deleted."""
    word = re.sub(rb"[ #]", rb"\\\g<0>", os.fsencode(stamp)).replace(b"$", b"$$")
    is_beyond_make = re.search(rb"[\n\t:;=%|*?\[\\]", os.fsencode(stamp))
    text = file.read_bytes() if file.is_file() and not is_beyond_make else b""
    if (end := _END_OF_RULE.search(text)) and word not in text:
        file.write_bytes(b"%b \\\n %b%b%b:\n" % (text[: end.start()], word, text[end.start() :], word))
