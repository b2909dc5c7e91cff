"""What a linker script places by name, and what an object places by a section of the user's naming."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.runtime.commands.command import Command
from trimtab.runtime.elf import ALLOC, EXECUTABLE, FUNCTION, NO_TYPE, OBJECT, Elf, Symbol, reading_elf
from trimtab.runtime.probe import Compiler
from trimtab.runtime.safeguards.objects import is_users_code, is_users_data

_WORD = re.compile(r"""([^\s(){},;"]+)"?\s*(\(?)""")
_IN_BRACKETS = re.compile(r"[()]([^()]*)(?=\))")
_OWN_SECTION = re.compile(
    r"\.(text|s?data|s?bss|s?rodata)\.(?!\*$|(startup|hot|unlikely|exit|rel|str|cst|sorted)(?![a-z_])).+"
)
"""A pattern for the sections that -ffunction-sections and -fdata-sections give to certain symbols."""
_HAS_A_LOADER = re.compile(r"linux|android|bsd|dragonfly|solaris|hurd|haiku|fuchsia")
_WITHOUT_A_SYSTEM = r"-(ffreestanding|nostdinc|nostdlibinc|nostdlib|nostartfiles|mcmodel=kernel|-config=[^/]*)"
NO_SCRIPT_SEEN = "it is for bare metal, where a linker script that trimtab has not seen may place its code by name"


def is_for_bare_metal(command: Command, compiler: Compiler) -> bool:
    triple = command.last(r"--?target.+") or compiler.triple
    return bool(command.last(_WITHOUT_A_SYSTEM)) or not _HAS_A_LOADER.search(triple)


class Script:
    """Reads more into a script than it says, since a false alarm costs only one file's gain."""

    def __init__(self, text: str, directory: str) -> None:
        words, self._directory = _WORD.findall(text), directory
        self._sections = [word for word, _ in words if _OWN_SECTION.fullmatch(word)]
        self._lists = [listed.replace(",", " ").split() for listed in _IN_BRACKETS.findall(text)]
        files = (word for word, bracket in words if bracket or re.search(r"\.(o|obj|a)\b|.:", word))
        self._files = [word for word in files if word.strip("*:")]

    def names_file(self, path: Path, member: str | None = None) -> bool:
        """`path` is an object's, or that of the archive with this member."""
        absolute = os.path.normpath(Path(self._directory, path).absolute())
        paths = absolute, str(path), path.name, os.path.relpath(absolute, self._directory)
        names = [*paths, *(f":{one}" for one in paths)]
        if member:
            names = [member, *paths, *(f"{one}:{end}" for one in paths for end in ("", member))]
        return any(fnmatch.filter(names, pattern.removeprefix("./")) for pattern in self._files)

    def tables_of(self, section: str) -> set[str]:
        """A name for each list of patterns that gathers it with others, in the order of their objects."""
        lists = (one for one in self._lists if any(fnmatch.fnmatchcase(section, pattern) for pattern in one))
        return {section, *map(" ".join, lists)}

    @property
    def names_sections(self) -> bool:
        return bool(self._sections)

    def placed_by_section(self, elf: Elf) -> list[Symbol]:
        """The symbols of an object whose own sections it names, or would if each symbol had one."""
        sections = ((symbol, elf.names[symbol.section]) for symbol in defined_symbols(elf))
        return [s for s, name in sections if self._names_section(name) or self._names_section(f"{name}.{s.name}")]

    def why_it_places(self, path: Path, plain_object: bytes | None = None) -> str | None:
        if self.names_file(path):
            return "the linker script places it by name"
        with reading_elf():
            placed = self.placed_by_section(Elf(plain_object)) if plain_object else []
        return f"the linker script places {placed[0].name} by name" if placed else None

    def _names_section(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._sections)


def defined_symbols(elf: Elf) -> list[Symbol]:
    """The functions, variables and labels."""
    return [
        symbol
        for symbol in elf.symbols
        if symbol.section and symbol.type in (NO_TYPE, FUNCTION, OBJECT)
        if symbol.name and not symbol.name.startswith(("$", ".L"))
    ]


def users_sections(elf: Elf) -> Iterator[tuple[int, Sequence[Symbol]]]:
    """The index of each section in memory that the user named, with its symbols."""
    by_section = defaultdict(list)
    for symbol in defined_symbols(elf):
        by_section[symbol.section].append(symbol)
    for index, (name, section) in enumerate(zip(elf.names, elf.sections)):
        is_users = is_users_code(name, by_section[index]) if section.flags & EXECUTABLE else is_users_data(name)
        if section.flags & ALLOC and section.size and is_users:
            yield index, by_section[index]
