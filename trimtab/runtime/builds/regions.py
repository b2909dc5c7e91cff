"""Have the linker tell how full each memory region is, and have it write an image that overflows, to be measured."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.runtime import inherited
from trimtab.runtime.builds.linker_scripts import (
    NO_OVERLAP_CHECK,
    assertion_messages,
    may_have_script,
    read_scripts,
    with_room,
)
from trimtab.runtime.commands.command import Command, with_flags
from trimtab.runtime.commands.links import for_linker, is_bare_linker, linker_words

PRINT_USAGE, DESPITE_ERRORS = "--print-memory-usage", "--noinhibit-exec"
_ROW = re.compile(r"^ *(\S+): +(\d+) ([KMG]?)B +(\d+) ([KMG]?)B", re.MULTILINE)
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_FROM_LLD = re.compile(r"lld[-\d.]*: error: ")
_OTHER_ERROR = re.compile(r"undefined reference|multiple definition")


class Region(NamedTuple):
    name: str
    used: int
    size: int
    is_check: bool = False
    """Whether it stands for a check of the image's size that failed. That counts as a lack of one byte."""

    @classmethod
    def of_failed_check(cls, name: str) -> "Region":
        return cls(name, 1, 0, is_check=True)

    @property
    def lack(self) -> int:
        return max(self.used - self.size, 0)


def lack_of(regions: Iterable[Region]) -> int:
    return sum(region.lack for region in regions)


def read_regions(printed: str) -> list[Region]:
    rows = _ROW.findall(printed)
    return [Region(name, int(used) * _UNITS[unit], int(size) * _UNITS[whole]) for name, used, unit, size, whole in rows]


def may_have_regions(command: Command) -> bool:
    """Gold and mold cannot tell theirs."""
    can_tell = not command.last(r"-fuse-ld=(gold|mold)") and "gold" not in Path(command.compiler).name
    return can_tell and may_have_script(command)


def has_other_errors(printed: str) -> bool:
    """GNU ld lets these pass too, when it is told to write an image in spite of an overflow."""
    return bool(_OTHER_ERROR.search(printed))


class MeasuringLink:
    """A link that tells its regions. Only one whose output is not the user's `may_overflow`, and yet succeed."""

    def __init__(self, command: Command, *, may_overflow: bool = False, despite_assertions: bool = False) -> None:
        self._command, self._may_overflow, self._despite_assertions = command, may_overflow, despite_assertions
        self.regions: list[Region] = []

    def run(self, argv: Sequence[str], link: Callable[[Sequence[str]], int]) -> int:
        with inherited.held_back(1) as table, inherited.held_back(2) as errors:
            status = link(self._with(argv, PRINT_USAGE))
        self.regions = read_regions(table.getvalue().decode(errors="replace"))
        printed = errors.getvalue().decode(errors="replace")
        messages = assertion_messages("\n".join(self._scripts().values())) if status else ()
        self.regions += [Region.of_failed_check(f'the assertion "{one}"') for one in messages if one in printed]
        may_go_on = self._may_overflow and (lack_of(self.regions) or self._despite_assertions)
        if status == 0 or not may_go_on or has_other_errors(printed):
            os.write(1, table.getvalue())
            inherited.print_error(errors.getvalue())
            return status
        if not _FROM_LLD.search(printed):
            return link(self._with(argv, DESPITE_ERRORS))
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            return link(self._with(self._with_roomy_scripts(argv, Path(scratch)), NO_OVERLAP_CHECK))

    def _scripts(self) -> dict[str, str]:
        return read_scripts([*linker_words(self._command), *self._command.inputs], Path.cwd())

    def _with(self, argv: Sequence[str], word: str) -> list[str]:
        return with_flags(argv, for_linker([word], is_bare=is_bare_linker(self._command)))

    def _with_roomy_scripts(self, argv: Sequence[str], scratch: Path) -> Sequence[str]:
        """lld writes nothing after an overflow, whatever it is told."""
        for number, (name, text) in enumerate(self._scripts().items()):
            (copy := scratch / f"{number}.ld").write_text(with_room(text), "latin-1")
            naming = re.compile(rf"(^|^-T|[,=]|,-T){re.escape(name)}(?=,|$)")
            argv = [naming.sub(rf"\g<1>{copy}", word) for word in argv]
        return argv
