"""Leave a note by which the shell of trimtab-cc repeats a compile without Python, while nothing has changed.

The shell names the note after the command and its folder. It checks the files in `inputs`, runs the command as it is,
and checks those in `outputs`. If both are as they were, the record and the variant in the cache still hold.
One of the outputs lists the headers that were read, so that a new one which hides another shows.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.dependencies import dependency_files, with_dependency
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.files import write_atomically
from trimtab.toolchains import Toolchain

LISTING_FLAGS = ("-MD", "-MT", "object", "-MF")
"""With these and a file, a compile that writes no dependency file lists its headers. The shell adds the same."""


def can_be_noted(argv: Sequence[str], command: Command, toolchain: Toolchain) -> bool:
    """GCC puts a random number into an object for LTO, and a time into one for coverage. A response file may change."""
    varies = (command.uses_lto and toolchain.lto_is_the_drivers) or command.having(Trait.NAMED_AFTER_OUTPUT)
    return not varies and not any(word.startswith("@") or word == "--" for word in argv)


def write_note(note: Path, command: Command, inputs: Iterable[Path], listing: bytes, stamp: Path) -> None:
    """It follows the compile, whose dependency file has yet to get the `stamp`. A note that fails costs only time."""
    dependencies = dependency_files(command)
    with contextlib.suppress(OSError, ValueError):
        (note / "inputs").unlink(missing_ok=True)
        write_atomically(note / "listing", listing)
        outputs = [Path(command.object_path(".")), *(dependencies or [note / "listing"])]
        write_atomically(note / "outputs", _checksums(outputs))
        write_atomically(note / "dependency-file", b"".join(os.fsencode(file) for file in dependencies) + b"\n")
        for file in dependencies:
            write_atomically(note / "dependencies", with_dependency(command, file, stamp))
        write_atomically(note / "inputs", _checksums({*inputs, stamp, *_own_code()}))


def _own_code() -> list[Path]:
    """A later release of the launcher may see more in a source."""
    modules = (module for name, module in sys.modules.items() if name.startswith("trimtab.runtime."))
    return [Path(module.__file__) for module in modules if module.__file__]


def _checksums(files: Iterable[Path]) -> bytes:
    """As sha256sum lists them."""
    lines = []
    for file in files:
        name = os.fsencode(file.absolute())
        if re.search(rb"[\n\r\\]", name):
            raise ValueError("sha256sum would have this name escaped")
        lines.append(b"%b  %b\n" % (hashlib.sha256(file.read_bytes()).hexdigest().encode(), name))
    return b"".join(lines)
