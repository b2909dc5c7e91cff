"""What trimtab-size and the report ask of a linked file."""

from __future__ import annotations

import difflib
import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import UserError
from trimtab.runtime.anatomy.layout import FlashLayout
from trimtab.runtime.anatomy.origins import IN_LTO, OUTLINED_CODE, UNKNOWN, Origins
from trimtab.runtime.anatomy.reasons import Reasons
from trimtab.runtime.elf import reading_elf
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.sizes.demangling import demangled
from trimtab.runtime.sizes.measure import source_name

OWN_OBJECTS = "(the program's own objects)"
_SUGGESTIONS = 5
_OF_A_TOOLCHAIN = re.compile(r"^/usr/|/(newlib|picolibc|libgloss|libgcc|libstdc\+\+-v3|include/c\+\+)/")


class Link(NamedTuple):
    """One of a chain of references."""

    name: str
    file: str
    bytes: int
    bytes_with: int
    """With all that is there only for it."""
    is_by_place: bool
    """Whether the link before it refers only to a neighbour of it, or is one."""


class ReferenceChain(NamedTuple):
    root: str
    """What its first link is."""
    links: Sequence[Link]


class Anatomy:
    """Its methods raise CompileError if the file is damaged."""

    def __init__(self, content: bytes, inputs: Sequence[Path] = (), *, wants_reasons: bool = True) -> None:
        """`inputs` are archives and objects of the program's own that it may be made from."""
        with reading_elf():
            self._layout = FlashLayout(LinkedFile(content), wants_calls=wants_reasons)
        self._inputs = inputs

    @functools.cached_property
    def _origins(self) -> Origins:
        with reading_elf():
            return Origins(self._layout, self._inputs)

    @functools.cached_property
    def _reasons(self) -> Reasons:
        with reading_elf():
            return Reasons(self._layout, self._origins.files)

    @functools.cached_property
    def _bytes_by_origin(self) -> Counter[str]:
        sizes = Counter[str]()
        for number in range(len(self._layout.pieces)):
            for file, size in self._origins.shares(number):
                sizes[file] += size
        return +sizes

    @functools.cached_property
    def _source_root(self) -> str:
        """The folder that the program's sources share, which differs from one checkout to the next."""
        own = (file for file in self._bytes_by_origin if not self._is_the_toolchains(file))
        folders = [os.path.dirname(file) for file in own if file.startswith("/") and not _OF_A_TOOLCHAIN.search(file)]  # noqa: PTH120
        return os.path.commonpath(folders) if folders else "/"

    def _is_the_toolchains(self, file: str) -> bool:
        return file in self._origins.members and self._origins.members[file].is_the_toolchains

    def _shown(self, file: str) -> str:
        if self._is_the_toolchains(file):
            return str(self._origins.members[file])
        return file.removeprefix(f"{self._source_root}/")

    def by_library_and_file(self) -> dict[str, Counter[str]]:
        found = defaultdict[str, Counter[str]](Counter)
        for file, size in self._bytes_by_origin.items():
            is_no_file = file.startswith("(") and file not in (IN_LTO, OUTLINED_CODE)
            member = self._origins.members.get(file)
            found[member.library if member else file if is_no_file else OWN_OBJECTS][self._shown(file)] += size
        return dict(found)

    def by(self, what: str) -> Counter[str]:
        """`what` is file, library or kind. The parts add up to the file's flash."""
        sizes = Counter[str]()
        if what == "kind":
            for piece in self._layout.pieces:
                sizes[piece.kind] += piece.flash
            return +sizes
        for library, files in self.by_library_and_file().items():
            sizes.update(files if what == "file" else {library: sum(files.values())})
        return sizes

    def _link(self, number: int) -> Link:
        name, file = self._layout.name_of(number), self._shown(self._origins.files[number])
        own_bytes, reasons = self._layout.pieces[number].flash, self._reasons
        return Link(name, file, own_bytes, reasons.bytes_with[number], number in reasons.lie_beside)

    def why(self, symbol: str) -> list[ReferenceChain]:
        """One for each piece of that name, the heaviest first. Raises UserError if there is none."""
        chains = (self._reasons.chain_to(number) for number in self._numbers_of(symbol))
        found = (ReferenceChain(self._reasons.roots[chain[0]], list(map(self._link, chain))) for chain in chains)
        return sorted(found, key=lambda chain: -chain.links[-1].bytes_with)

    def _numbers_of(self, wanted: str) -> list[int]:
        """A C++ name may come with its parameters or without them."""
        numbers = defaultdict[str, set[int]](set)
        for number, piece in enumerate(self._layout.pieces):
            for symbol in piece.symbols:
                for spelling in {symbol.name, *_spellings(source_name(symbol.name))}:
                    numbers[spelling].add(number)
        found = {number for name in numbers if _squeezed(name) == _squeezed(wanted) for number in numbers[name]}
        if found:
            return sorted(found)
        if not numbers:
            raise UserError("The file is stripped. Give --why the file as the linker wrote it.")
        readable = [name for name in numbers if not name.startswith("_Z")]
        containing = sorted((name for name in readable if wanted.strip().lower() in name.lower()), key=len)
        near = list(dict.fromkeys([*difflib.get_close_matches(wanted, readable, 3, 0.7), *containing]))[:_SUGGESTIONS]
        advice = f"Near ones are {', '.join(near)}." if near else "It may have been inlined, or dropped."
        raise UserError(f"The file has no symbol {wanted}. {advice}")

    def hanging_on_one_reference(self, count: int) -> list[tuple[Link, Link]]:
        """The heaviest, each with its user. A call within one file, and that of main, tell nothing and are left out."""
        reasons, files, found = self._reasons, self._origins.files, []
        for number, users in enumerate(reasons.users):
            names = [symbol.name for symbol in self._layout.pieces[number].symbols]
            is_referred_to = number not in reasons.roots and number not in reasons.lie_beside
            if len(users) == 1 and is_referred_to and names and "main" not in names:
                (user,) = users
                if files[user] != files[number] or files[user] in (UNKNOWN, IN_LTO):
                    found.append((reasons.bytes_with[number], number, user))
        return [(self._link(number), self._link(user)) for _, number, user in sorted(found, reverse=True)[:count]]


def _spellings(symbol: str) -> Iterator[str]:
    yield (name := demangled(symbol))
    if name != symbol and ")" in name:
        depth = 0
        for place in range(name.rindex(")"), 0, -1):
            depth += {")": 1, "(": -1}.get(name[place], 0)
            if depth == 0:
                yield name[:place]
                return


def _squeezed(name: str) -> str:
    return "".join(name.split())
