"""The file that each piece is from: by debug information, else by symbols, else by who uses it or lies beside it."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from trimtab.runtime.anatomy import pieces as kinds
from trimtab.runtime.anatomy.layout import Layout
from trimtab.runtime.anatomy.libraries import Member
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.debug_info.line_tables import sequences
from trimtab.runtime.debug_info.units import FROM_GCCS_LTO, CompileUnit, compile_units
from trimtab.runtime.elf import FILE, WEAK

UNKNOWN, LINKERS, PADDING, OUTLINED_CODE = "(not placed)", "(made by the linker)", "(padding)", "(outlined code)"
IN_LTO = "(in LTO, with no debug information)"
_OF_LTO = re.compile(r"<artificial>|ld-temp\.o|.*\.(ltrans\d*|lto)\.o")


class Origins:
    def __init__(self, layout: Layout, offered: Mapping[str, Member]) -> None:
        self._layout, self._pieces = layout, layout.pieces
        self.files = [LINKERS if layout.is_the_linkers(piece) else "" for piece in layout.pieces]
        """For each piece. After LTO, the one that its first byte is from."""
        self.members: dict[str, Member] = {}
        """By file."""
        self._changes: list[int] = []
        self._changed_to: list[str] = []
        self._with_own_sections = set[str]()
        units = list(compile_units(layout.linked.elf))
        self._by_line_tables(units)
        self._by_units(units)
        self._by_local_symbols({PurePath(unit.source).name: unit.source for unit in units})
        self._by_archives(offered)
        self._by_neighbours()
        for _ in range(2):  # a string may hang on a table, and that on a function
            self._by_users()
        self._by_neighbours()
        self._the_rest()

    def shares(self, number: int) -> Iterator[tuple[str, int]]:
        """Of a piece's bytes."""
        piece = self._pieces[number]
        inner = self._changes[
            bisect.bisect_right(self._changes, piece.start) : bisect.bisect_left(self._changes, piece.end)
        ]
        if not inner or piece.kind != kinds.CODE:
            yield self.files[number], piece.flash
            return
        for start, end in zip([piece.start, *inner], [*inner, piece.end]):
            yield self._by_line(start) or self.files[number], end - start

    def _by_line(self, address: int) -> str:
        place = bisect.bisect_right(self._changes, address)
        return self._changed_to[place - 1] if place else ""

    def _give(self, number: int | None, file: str) -> None:
        if number is not None and not self.files[number] and self._pieces[number].kind != kinds.PADDING:
            self.files[number] = file

    def _code_starting_at(self, address: int) -> int | None:
        """None also for what the linker has dropped, whose address is 0."""
        address &= ~self._layout.linked.thumb_bit
        number = self._layout.number_at(address)
        is_there = number is not None and self._pieces[number].start == address and address > 0
        return number if is_there and self._pieces[number or 0].kind == kinds.CODE else None

    def _by_line_tables(self, units: list[CompileUnit]) -> None:
        """Clang keeps a unit for each source, which is then given its headers' code too."""
        has_clangs_lto = any(s.type == FILE and s.name == "ld-temp.o" for s in self._layout.linked.elf.symbols)
        sources, changes = {unit.source for unit in units}, list[tuple[int, bool, str]]()
        for unit in (unit for unit in units if has_clangs_lto or unit.source == FROM_GCCS_LTO):
            for sequence in (one for one in sequences(unit) if self._code_starting_at(one[0][0]) is not None):
                last_of_each = dict(sequence).items()
                for address, file in last_of_each:
                    is_named = not file or file in sources or unit.source == FROM_GCCS_LTO
                    changes.append((address, bool(file), file if is_named else unit.source))
        changes.sort()
        self._changes, self._changed_to = [one[0] for one in changes], [one[2] for one in changes]
        for number, piece in enumerate(self._pieces):
            if piece.symbols and piece.symbols[0].name.startswith(OUTLINED):
                self._give(number, OUTLINED_CODE)
            elif changes and piece.kind == kinds.CODE:
                self._give(number, self._by_line(piece.start))

    def _by_units(self, units: list[CompileUnit]) -> None:
        starts = [unit.extent.start for unit in units]
        for unit in units:
            counts = []
            for code in () if unit.source == FROM_GCCS_LTO else unit.code():
                if (first := self._code_starting_at(code.start)) is not None:
                    covered = range(first, (self._layout.number_at(code.stop - 1) or first) + 1)
                    counts.append(sum(bool(self._pieces[number].symbols) for number in covered))
                    for inner in covered:
                        self.files[inner] = self.files[inner] or unit.source
            if len(counts) > 1 and max(counts) == 1:
                self._with_own_sections.add(unit.source)
            for address, owner in unit.variables(units, starts):
                number = self._layout.number_at(address)
                piece = self._pieces[number or 0]
                if piece.start == address > 0 and piece.symbols and piece.kind != kinds.CODE:
                    self._give(number, owner.source.replace(FROM_GCCS_LTO, ""))

    def _by_local_symbols(self, paths: Mapping[str, str]) -> None:
        """They follow their file's symbol. On Arm and RISC-V, one marks the start of each object's code."""
        file, marked = "", dict[int, str]()
        for symbol in self._layout.linked.elf.symbols:
            if symbol.type == FILE:
                file = IN_LTO if _OF_LTO.fullmatch(symbol.name) else paths.get(symbol.name, symbol.name)
            elif file and symbol.name and symbol.section and not symbol.binding:
                number = self._layout.number_at(self._layout.linked.address_of(symbol))
                if number is None or self._pieces[number].section != symbol.section:
                    continue
                if symbol.name.startswith("$") and self._pieces[number].kind == kinds.CODE:
                    marked.setdefault(number, file)
                if self._pieces[number].symbols and file != IN_LTO:
                    self._give(number, file)
                elif self._pieces[number].symbols:
                    marked.setdefault(number, file)
        file = ""
        for number, piece in enumerate(self._pieces):
            file = marked.get(number, file if self._layout.linked.marks_its_code else "")
            self._give(number if piece.kind == kinds.CODE or number in marked else None, file)

    def _by_archives(self, offered: Mapping[str, Member]) -> None:
        """The program may define a library's function itself, so a member must be named after a file that is known."""
        for number, piece in enumerate(self._pieces):
            file = self.files[number]
            for member in filter(None, (offered.get(symbol.name) for symbol in piece.symbols if symbol.binding)):
                if not file:
                    self.files[number] = file = str(member)
                if file == str(member) or _is_made_from(member, file):
                    self.members.setdefault(file, member)

    def _by_neighbours(self) -> None:
        """A linker keeps what one file has in a section together."""
        known = [number for number, file in enumerate(self.files) if file]
        for before, after in zip(known, known[1:]):
            file, pieces = self.files[before], self._pieces
            if after > before + 1 and file == self.files[after] and pieces[before].section == pieces[after].section:
                for number in range(before + 1, after):
                    is_its_padding = file not in self._with_own_sections or pieces[number - 1].kind == kinds.STRINGS
                    if pieces[number].kind != kinds.PADDING or is_its_padding:
                        self.files[number] = file

    def _by_users(self) -> None:
        """What has no name, or a copy in each file that uses it, goes to the first of those."""
        users = defaultdict(list)
        for place, number in self._layout.references:
            piece = self._pieces[number]
            if not self.files[number] and piece.kind != kinds.CODE and all(s.binding == WEAK for s in piece.symbols):
                users[number].append(place)
        for number, places in users.items():
            numbers = ((place, self._layout.number_at(place)) for place in sorted(places))
            files = (self._by_line(place) or self.files[user] for place, user in numbers if user is not None)
            self._give(number, next((file for file in files if file and file != LINKERS), ""))

    def _the_rest(self) -> None:
        """Data with no name and no user is most likely the end of what comes before it."""
        for number, piece in enumerate(self._pieces):
            follows = number and self._pieces[number - 1].section == piece.section
            if piece.kind == kinds.PADDING:
                self.files[number] = self.files[number] or PADDING
            elif follows and not piece.symbols and piece.kind != kinds.CODE and self.files[number - 1] != PADDING:
                self._give(number, self.files[number - 1])
            self._give(number, UNKNOWN)


def _is_made_from(member: Member, file: str) -> bool:
    """One source of a toolchain's may give many members, or one with a prefix."""
    stem, own = PurePath(file).name.partition(".")[0], member.name.partition(".")[0]
    is_in_libgcc = member.library.startswith("libgcc") and "/libgcc/" in file
    return own == stem or (member.is_the_toolchains and (own.endswith(f"-{stem}") or is_in_libgcc or "newlib/" in file))
