"""The file that each piece is from: by debug information, else by symbols, else by who uses it or lies beside it."""

from __future__ import annotations

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from trimtab.runtime.anatomy import pieces as kinds
from trimtab.runtime.anatomy.layout import FlashLayout
from trimtab.runtime.anatomy.link_inputs import Definition, Member, members_offering, sources_defining
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.debug_info.line_tables import sequences
from trimtab.runtime.debug_info.units import FROM_GCCS_LTO, CompileUnit, compile_units
from trimtab.runtime.elf import FILE, WEAK

UNKNOWN, LINKERS, PADDING, OUTLINED_CODE = "(origin unknown)", "(made by the linker)", "(padding)", "(outlined code)"
IN_LTO = "(in LTO, with no debug information)"
_LARGEST_GAP = 16 << 10
_WORTH_A_LOOK = 64
"""In bytes. The start-up code of a program with debug information has fewer."""
_OF_LTO = re.compile(r"<artificial>|ld-temp\.o|.*\.(ltrans\d*|lto)\.o")


class Origin(NamedTuple):
    file: str = ""
    unit: int = 0
    """Tells apart the objects that a library makes from one source."""


class Origins:
    def __init__(self, layout: FlashLayout, inputs: Sequence[Path]) -> None:
        """`inputs` are archives and objects of the program's own that it may be made from."""
        self._layout, self._pieces = layout, layout.pieces
        self._origins = [Origin(LINKERS if layout.is_the_linkers(piece) else "") for piece in layout.pieces]
        self._members: dict[Origin, Member] = {}
        self._changes: list[int] = []
        self._changed_to: list[str] = []
        self._with_own_sections = set[str]()
        self._by_name: dict[str, Origin] = {}
        units = list(compile_units(layout.linked.elf))
        self._by_line_tables(units)
        self._by_units(units)
        marks = self._by_local_symbols(units)
        self._by_objects(inputs)
        self._by_marks(marks)
        self._by_archives(members_offering(layout.linked.elf, inputs))
        self._by_neighbours()
        for _ in range(2):  # a string may hang on a table, and that on a function
            self._by_users()
        self._by_neighbours()
        self._the_rest()
        of_the_toolchain = {origin: str(one) for origin, one in self._members.items() if one.is_the_toolchains}
        self.files = [of_the_toolchain.get(origin, origin.file) for origin in self._origins]
        """For each piece. After LTO, the one that its first byte is from."""
        self.members = {of_the_toolchain.get(origin, origin.file): one for origin, one in self._members.items()}
        """By file."""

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

    def _give(self, number: int | None, origin: Origin) -> None:
        if number is not None and not self._origins[number].file and self._pieces[number].kind != kinds.PADDING:
            self._origins[number] = origin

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
                self._give(number, Origin(OUTLINED_CODE))
            elif changes and piece.kind == kinds.CODE:
                self._give(number, Origin(self._by_line(piece.start)))

    def _by_units(self, units: list[CompileUnit]) -> None:
        starts = [unit.extent.start for unit in units]
        for unit in units:
            counts = []
            for code in () if unit.source == FROM_GCCS_LTO else unit.code():
                if (first := self._code_starting_at(code.start)) is not None:
                    covered = range(first, (self._layout.number_at(code.stop - 1) or first) + 1)
                    counts.append(sum(bool(self._pieces[number].symbols) for number in covered))
                    for inner in (number for number in covered if not self._origins[number].file):
                        self._origins[inner] = _origin_of(unit)
            if len(counts) > 1 and max(counts) == 1:
                self._with_own_sections.add(unit.source)
            for address, owner in unit.variables(units, starts):
                number = self._layout.number_at(address)
                piece = self._pieces[number or 0]
                is_a_variable = piece.start == address > 0 and piece.symbols and piece.kind != kinds.CODE
                if is_a_variable and owner.source != FROM_GCCS_LTO:
                    self._give(number, _origin_of(owner))

    def _by_local_symbols(self, units: list[CompileUnit]) -> dict[int, Origin]:
        """They follow their file's symbol. Gives the addresses of those that only mark code or data."""
        described = {PurePath(unit.source).name: _origin_of(unit) for unit in units}
        with_debug_information = set(described.values())
        linked, origin, marks = self._layout.linked, Origin(), dict[int, Origin]()
        for place, symbol in enumerate(linked.elf.symbols):
            if symbol.type == FILE:
                is_of_lto = _OF_LTO.fullmatch(symbol.name)
                origin = Origin(IN_LTO) if is_of_lto else described.get(symbol.name, Origin(symbol.name, place))
                self._by_name[symbol.name] = origin
            elif origin.file and symbol.name and symbol.section and not (symbol.binding or symbol.hidden):
                number = self._layout.number_at(linked.address_of(symbol))
                if number is None or self._pieces[number].section != symbol.section:
                    continue
                if symbol.name.startswith("$"):
                    marks.setdefault(symbol.value, origin)
                # A stripped object has no symbol for its file, so where there is debug information, that decides.
                if origin not in with_debug_information and any(own is symbol for own in self._pieces[number].symbols):
                    self._give(number, origin)
        return marks if linked.marks_its_code else {}

    def _by_marks(self, marks: Mapping[int, Origin]) -> None:
        """On Arm and RISC-V, each object's code begins with one."""
        addresses = sorted(marks)
        for number, piece in enumerate(self._pieces):
            mark = addresses[bisect.bisect_right(addresses, piece.start) - 1] if addresses else piece.end
            if mark == piece.start or (mark < piece.start and piece.kind == kinds.CODE):
                is_shared = piece.kind == kinds.STRINGS and not piece.symbols
                self._give(None if is_shared else number, marks[mark])

    def _by_objects(self, inputs: Sequence[Path]) -> None:
        """Without debug information, nothing in a linked file says where a global symbol is from."""
        unplaced = [
            (number, Definition(symbol.name, symbol.size))
            for number, piece in enumerate(self._pieces)
            for symbol in piece.symbols
            if not self._origins[number].file
        ]
        sources = sources_defining(inputs) if sum(one.size for _, one in unplaced) > _WORTH_A_LOOK else {}
        for number, definition in unplaced:
            source = sources.get(definition, "")
            self._give(number, self._by_name.get(source, Origin(source)))

    def _by_archives(self, offered: Mapping[str, Member]) -> None:
        """The program may define a library's function itself, so a known file must be seen to be the member's."""
        members = defaultdict[Origin, list["Member | None"]](list)
        for number, piece in enumerate(self._pieces):
            for member in (offered.get(symbol.name) for symbol in piece.symbols if symbol.binding or symbol.hidden):
                self._give(number, Origin(str(member or "")))
                members[self._origins[number]].append(member)
        by_name = {member.name: member for member in offered.values() if member.is_the_toolchains}
        self._members |= {origin: by_name[origin.file] for origin in set(self._origins) if origin.file in by_name}
        is_past_own_objects = False
        for origin in sorted(members.keys() - self._members.keys(), key=lambda origin: origin[::-1]):
            member, count = Counter(reversed(members[origin])).most_common(1)[0]
            if member and (origin.file == str(member) or _is_made_from(member, origin.file)):
                self._members[origin] = member
                is_past_own_objects |= member.is_the_toolchains and origin.unit > 0
            elif member and member.is_the_toolchains and is_past_own_objects and count == len(members[origin]):
                self._members[origin] = member

    def _by_neighbours(self) -> None:
        """A linker keeps what one file has in a section together."""
        known, pieces = [number for number, origin in enumerate(self._origins) if origin.file], self._pieces
        for before, after in zip(known, known[1:]):
            origin = self._origins[before]
            is_near = pieces[after].start - pieces[before].end < _LARGEST_GAP
            if origin == self._origins[after] and pieces[before].section == pieces[after].section and is_near:
                for number in range(before + 1, after):
                    follows_a_string = pieces[number - 1].kind == kinds.STRINGS
                    is_its_padding = origin.file not in self._with_own_sections or follows_a_string
                    if pieces[number].kind != kinds.PADDING or is_its_padding:
                        self._origins[number] = origin

    def _by_users(self) -> None:
        """What has no name, or a copy in each file that uses it, goes to the first of those."""
        users = defaultdict(list)
        for place, number in self._layout.references:
            piece, is_placed = self._pieces[number], self._origins[number].file
            if not is_placed and piece.kind != kinds.CODE and all(one.binding == WEAK for one in piece.symbols):
                users[number].append(place)
        for number, places in users.items():
            origins = map(self._origin_at, sorted(places))
            self._give(number, next((origin for origin in origins if origin.file not in ("", LINKERS)), Origin()))

    def _origin_at(self, address: int) -> Origin:
        if file := self._by_line(address):
            return Origin(file)
        number = self._layout.number_at(address)
        return Origin() if number is None else self._origins[number]

    def _the_rest(self) -> None:
        """Data with no name and no user is most likely the end of what comes before it."""
        for number, piece in enumerate(self._pieces):
            earlier = self._origins[number - 1]
            follows = number and self._pieces[number - 1].section == piece.section and earlier.file != PADDING
            if piece.kind == kinds.PADDING and not self._origins[number].file:
                self._origins[number] = Origin(PADDING)
            elif follows and not piece.symbols and piece.kind != kinds.CODE:
                self._give(number, earlier)
            self._give(number, Origin(UNKNOWN))


def _origin_of(unit: CompileUnit) -> Origin:
    return Origin(unit.source, unit.extent.start)


def _is_made_from(member: Member, file: str) -> bool:
    """One source of a toolchain's may give many members, or one with a prefix."""
    stem, own = PurePath(file).name.partition(".")[0], member.name.partition(".")[0]
    is_in_libgcc = member.library.startswith("libgcc") and "/libgcc/" in file
    return own == stem or (member.is_the_toolchains and (own.endswith(f"-{stem}") or is_in_libgcc or "newlib/" in file))
