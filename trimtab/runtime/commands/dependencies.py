"""Add an entry to the dependency file that a compile wrote, so that the build tool sees a new result."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from trimtab.runtime.commands.command import Command
from trimtab.runtime.files import write_if_changed

_END_OF_RULE = re.compile(rb"(?<!\\)\n")
_TO_THE_PREPROCESSOR = r"-Wp,-MM?D,[^,]+(,.*)?"
_PARENT = re.compile(r"\d+ \((?P<name>.*)\) \S (?P<parent>\d+)", re.DOTALL)
_MAKE, _NINJA = ("make", "gmake"), ("ninja", "ninja-build", "samu")


def dependency_files(command: Command) -> list[Path]:
    if command.links:
        return []
    if passed_on := command.last(_TO_THE_PREPROCESSOR):
        return [Path(passed_on.split(",")[2])]
    if not command.last(r"-MM?D|--write(-user)?-dependencies"):
        return []
    if named := command.last(r"-MF.+"):
        return [Path(named.removeprefix("-MF"))]
    return [Path(command.output or Path(name).name).with_suffix(".d") for name in command.inputs]


def add_dependency(command: Command, file: Path, stamp: Path) -> None:
    if file.is_file():
        write_if_changed(file, with_dependency(command, file, stamp))


def with_dependency(command: Command, file: Path, stamp: Path) -> bytes:
    """The stamp also gets an empty rule, as with -MP, so that make goes on when it has been moved or deleted.

    Many makefiles make such rules themselves, by adding a colon to each line. After a comment sign that does no harm.
    Kbuild makes them with a reader of its own, which takes one rule and no escapes.
    """
    word = re.sub(rb"[ #]", rb"\\\g<0>", os.fsencode(stamp)).replace(b"$", b"$$")
    is_beyond_make = re.search(rb"[\n\t:;=%|*?\[\\]", os.fsencode(stamp))
    text = file.read_bytes()
    if is_beyond_make or word in text or not (end := _END_OF_RULE.search(text)):
        return text
    with_stamp = b"%b \\\n %b%b" % (text[: end.start()], word, text[end.start() :])
    if _is_read_by_kbuild(command, file):
        return with_stamp if word == os.fsencode(stamp) else text
    return with_stamp + word + (b": #\n" if _is_read_by_make(file) else b":\n")


def _is_read_by_kbuild(command: Command, file: Path) -> bool:
    """Other makefiles ask for a hidden file in the same way, but export none of its variables."""
    is_asked_for_so = file.name.startswith(".") and bool(command.last(_TO_THE_PREPROCESSOR))
    return is_asked_for_so and any(name.startswith("KBUILD_") for name in os.environ)


def _is_read_by_make(file: Path) -> bool:
    """Ninja and CMake have readers of their own that know no comments, and so may a build that hides the file."""
    if "CMakeFiles" in file.absolute().parts or file.name.startswith("."):
        return False
    process = str(os.getppid())
    with contextlib.suppress(OSError):
        while found := _PARENT.match(Path("/proc", process, "stat").read_text(errors="replace")):
            if found["name"] in (*_MAKE, *_NINJA):
                return found["name"] in _MAKE
            process = found["parent"]
    return False
