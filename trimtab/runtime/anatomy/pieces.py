"""Cut a linked file into pieces: its functions and variables, and what lies between them."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.runtime.elf import EXECUTABLE, FUNCTION, NOBITS, NOTE, OBJECT, THREAD_LOCAL, WRITE, Symbol
from trimtab.runtime.linked_file import LinkedFile

CODE, CONSTANTS, STRINGS, TABLES, UNWINDING, PADDING = (
    "code",
    "constants",
    "strings",
    "tables",
    "unwind data",
    "padding",
)
DATA, ONLY_IN_RAM = "initial data", "only in RAM"
"""The kinds."""
BY_THE_LINKER = re.compile(
    r"\.(dyn\w+|interp|(gnu\.)?hash|gnu\.version.*|rel[ar]?\..*|got.*|i?plt.*|note\.gnu\.build-id)"
)
_FOR_UNWINDING = re.compile(r"\.(eh_frame(_hdr)?|ARM(\.ex(idx|tab).*)?|gcc_except_table|sframe)")
_OF_POINTERS = re.compile(r"\.((pre)?init_array|fini_array|[cd]tors|.*vectors?)")
_STRING = re.compile(rb"(?<![\t-\r\x1b -~])[\t-\r\x1b -~]{4,}\0")
_SHORT_STRING = re.compile(rb"[\t-\r -~]{1,3}\0")
_FILLER = re.compile(
    rb"[\0\xcc\x90\xff\xd4]*|(?:\x66*\x2e?\x0f\x1f[\0\x40\x44\x80\x84]+|\x66?\x90)+|(?:\0\xbf|\xc0\x46|\x01\0)+"
)
_MOST_PADDING = 63


class Piece(NamedTuple):
    start: int
    end: int
    kind: str
    section: int
    symbols: Sequence[Symbol] = ()
    runs_on: bool = False
    """Whether its symbol reaches into the next piece, or has no size."""

    @property
    def flash(self) -> int:
        return 0 if self.kind == ONLY_IN_RAM else self.end - self.start


def named_pieces(linked: LinkedFile) -> list[Piece]:
    """Those with symbols, and one for each gap, in the order of their addresses."""
    by_section = defaultdict[int, dict[int, list[Symbol]]](dict)
    for symbol in linked.symbols:
        is_code = linked.elf.sections[symbol.section].flags & EXECUTABLE and symbol.type != OBJECT
        if (symbol.type in (FUNCTION, OBJECT) and symbol.size) or (is_code and (symbol.type or symbol.binding)):
            by_section[symbol.section].setdefault(linked.address_of(symbol), []).append(symbol)
    return [piece for index in linked.allocated for piece in _pieces_of(linked, index, by_section[index])]


def _pieces_of(linked: LinkedFile, index: int, symbols: dict[int, list[Symbol]]) -> Iterator[Piece]:
    section, kind = linked.elf.sections[index], _kind_of_section(linked, index)
    if section.type == NOBITS and section.flags & THREAD_LOCAL:  # it has the address of what follows
        return
    reached, end = section.address, section.address + section.size
    starts = sorted(start for start in symbols if reached <= start < end)
    covered = reached
    for start, following in zip(starts, [*starts[1:], end]):
        if reached < start:
            yield Piece(reached, start, kind, index)
        size = max(symbol.size for symbol in symbols[start])
        covered = max(covered, start + size if size else following)
        reached, is_function = min(covered, following), any(symbol.type != OBJECT for symbol in symbols[start])
        own_kind = CODE if is_function and kind != ONLY_IN_RAM else _kind_of_variable(symbols[start][0], kind)
        yield Piece(
            start,
            reached,
            own_kind,
            index,
            symbols[start],
            runs_on=covered > following or (not size and linked.marks_its_code),
        )
    if reached < end:
        yield Piece(reached, end, kind, index)


def _kind_of_section(linked: LinkedFile, index: int) -> str:
    section, name = linked.elf.sections[index], linked.elf.names[index]
    if section.type == NOBITS:
        return ONLY_IN_RAM
    if _FOR_UNWINDING.fullmatch(name):
        return UNWINDING
    if BY_THE_LINKER.fullmatch(name) or _OF_POINTERS.fullmatch(name) or section.type == NOTE:
        return TABLES
    if section.flags & EXECUTABLE:
        return CODE
    return DATA if section.flags & WRITE and not name.startswith((".rodata", ".data.rel.ro")) else CONSTANTS


def _kind_of_variable(symbol: Symbol, of_its_section: str) -> str:
    if of_its_section not in (CODE, CONSTANTS):
        return of_its_section
    if symbol.name.startswith(("_ZTS", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__")):
        return STRINGS
    return TABLES if symbol.name.startswith(("_ZTV", "_ZTI", "_ZTT", "_ZTC")) else CONSTANTS


def cut_gap(gap: Piece, content: bytes, targets: Sequence[int], *, may_be_code: bool) -> Iterator[Piece]:
    """Into strings, padding and the rest. `targets` are all the addresses that something refers to, in order."""
    inside = targets[bisect.bisect_left(targets, gap.start) : bisect.bisect_left(targets, gap.end)]
    if (not inside or (gap.kind == CODE and may_be_code)) and _is_padding(content):
        yield gap._replace(kind=PADDING)
        return
    if gap.kind == CODE and may_be_code:
        yield gap
        return
    kind, reached = CONSTANTS if gap.kind == CODE else gap.kind, 0
    cuts = [target - gap.start for target in inside]
    strings = [found.span() for found in _STRING.finditer(content)] if kind == CONSTANTS else []
    for start, end in (*strings, (len(content), len(content))):
        between = cuts[bisect.bisect_left(cuts, reached) : bisect.bisect_left(cuts, start)]
        bounds = sorted({reached, *between, start})
        for first, last in zip(bounds, bounds[1:]):
            is_target, part = first != reached or between[:1] == [first], content[first:last]
            is_string = is_target and kind == CONSTANTS and _SHORT_STRING.fullmatch(part.rstrip(b"\0") + b"\0")
            own_kind = STRINGS if is_string else PADDING if not is_target and _is_padding(part) else kind
            yield Piece(gap.start + first, gap.start + last, own_kind, gap.section)
        if start < end:
            yield Piece(gap.start + start, gap.start + end, STRINGS, gap.section)
        reached = end


def _is_padding(content: bytes) -> bool:
    return len(content) <= _MOST_PADDING and bool(_FILLER.fullmatch(content))
