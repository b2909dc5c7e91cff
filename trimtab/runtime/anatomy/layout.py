"""All the pieces of a linked file, and which of them refer to which."""

from __future__ import annotations

import bisect
import functools
import struct
from collections.abc import Iterator, Sequence

from trimtab.runtime.anatomy import pieces as kinds
from trimtab.runtime.anatomy.code_references import CodeScanner, References
from trimtab.runtime.anatomy.pieces import BY_THE_LINKER, Piece, cut_gap, named_pieces
from trimtab.runtime.anatomy.unwind_data import unwind_records
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.linked_file import DATA, LinkedFile
from trimtab.runtime.sizes.demangling import demangled

_EXECUTABLE_FILE = 2
_RETURNS_OR_JUMPS_BY_REGISTER = (0x47, 0x80, 0x87)
"""The last byte of such an instruction, in Thumb and in RISC-V."""
_LONGEST_QUOTE = 40


class FlashLayout:
    def __init__(self, linked: LinkedFile, *, wants_calls: bool = True) -> None:
        """Raises what `reading_elf` takes. Without `wants_calls`, references to code may be missing."""
        self.linked, self._wants_calls = linked, wants_calls
        self._has_fixed_addresses = linked.elf.unpack("H", 16) == (_EXECUTABLE_FILE,)
        marks = sorted(
            (s.value, s.name[:2] == DATA) for s in linked.elf.symbols if s.name.startswith("$") and s.section
        )
        self._marks, self._marks_data = [address for address, _ in marks], [is_data for _, is_data in marks]
        coarse, records = named_pieces(linked), list(unwind_records(linked))
        found = [pair for piece in coarse for pair in self._references_in(piece)] if linked.symbols else []
        record_starts = {record.address for record in records}
        targets = sorted({*(target for _, target in found), *record_starts})
        self.pieces = sorted(part for piece in coarse for part in self._cut(piece, targets, record_starts))
        self._starts = [piece.start for piece in self.pieces]
        self.references = list(self._resolved(found))
        """Where each is, with the number of the piece that it names."""
        self.unwound = {
            number: record.function
            for record in records
            if record.function is not None and (number := self.number_at(record.address)) is not None
        }
        """The address of the function that each piece of unwind data is for."""
        self.references += [(function, number) for number, function in self.unwound.items()]
        needed = ((record.address, self.number_at(address)) for record in records for address in record.needs)
        self.references += [(address, number) for address, number in needed if number is not None]

    def number_at(self, address: int) -> int | None:
        number = bisect.bisect_right(self._starts, address) - 1
        return number if number >= 0 and address < self.pieces[number].end else None

    def content(self, piece: Piece) -> bytes:
        section = self.linked.elf.sections[piece.section]
        start = section.offset + piece.start - section.address
        return self.linked.elf.data[start : start + piece.flash]

    def is_the_linkers(self, piece: Piece) -> bool:
        name = self.linked.elf.names[piece.section]
        return name == ".eh_frame_hdr" or bool(BY_THE_LINKER.fullmatch(name))

    def name_of(self, number: int) -> str:
        piece = self.pieces[number]
        if piece.symbols:
            best = min(piece.symbols, key=lambda symbol: (not symbol.size, symbol.binding != 1, len(symbol.name)))
            return demangled(best.name)
        if piece.kind == kinds.STRINGS:
            return ascii(self.content(piece).rstrip(b"\0").decode(errors="replace")[:_LONGEST_QUOTE])
        return f"({piece.kind} at {piece.start:#x}, in {self.linked.elf.names[piece.section]})"

    def _is_marked_as_data(self, address: int) -> bool:
        number = bisect.bisect_right(self._marks, address) - 1
        return self.linked.marks_its_code and number >= 0 and self._marks_data[number]

    def _references_in(self, piece: Piece) -> References:
        content, name = self.content(piece), self.linked.elf.names[piece.section]
        if piece.kind != kinds.CODE:
            is_loaders = BY_THE_LINKER.fullmatch(name) and not name.startswith(".got")
            yield from () if is_loaders or piece.kind == kinds.UNWINDING else self._pointers_in(content, piece.start)
            return
        inner = self._marks[bisect.bisect_right(self._marks, piece.start) : bisect.bisect_left(self._marks, piece.end)]
        for start, end in zip([piece.start, *inner], [*inner, piece.end]):
            part = content[start - piece.start : end - piece.start]
            found = (
                self._pointers_in(part, start)
                if self._is_marked_as_data(start)
                else self._scanner.references(part, start)
            )
            yield from (pair for pair in found if not (piece.symbols and piece.start <= pair[1] < piece.end))
        if piece.runs_on or self._is_a_stub_that_runs_on(piece, content):
            yield piece.end - 1, piece.end

    def _is_a_stub_that_runs_on(self, piece: Piece, content: bytes) -> bool:
        if not (piece.symbols and piece.symbols[0].name.startswith(OUTLINED)):
            return False
        jumps = (
            place for place, target in self._scanner.references(content, piece.start) if target in self.linked.functions
        )
        return content[-1] not in _RETURNS_OR_JUMPS_BY_REGISTER and not any(place >= piece.end - 4 for place in jumps)

    @functools.cached_property
    def _scanner(self) -> CodeScanner:
        elf = self.linked.elf
        global_pointer = next((symbol.value for symbol in elf.symbols if symbol.name == "__global_pointer$"), 0)
        return CodeScanner(elf.machine, global_pointer, self._has_fixed_addresses, self._wants_calls)

    def _pointers_in(self, content: bytes, start: int) -> References:
        """A pointer to Thumb code is odd, so an even number is never taken for one."""
        linked, width = self.linked, self.linked.word_bytes
        skipped = -start % width
        places = range(start + skipped, start + len(content) - width + 1, width)
        if not self._has_fixed_addresses:
            yield from ((place, linked.relocated[place]) for place in places if place in linked.relocated)
            return
        words = struct.unpack_from(
            f"{linked.elf.order}{len(places)}{'Q' if linked.elf.wide else 'I'}", content[skipped:]
        )
        for place, word in zip(places, words):
            if word & linked.thumb_bit and word - 1 in linked.functions:
                yield place, word - 1
            elif word and not (linked.thumb_bit and word in linked.functions):
                yield place, word

    def _cut(self, piece: Piece, targets: Sequence[int], record_starts: set[int]) -> Iterator[Piece]:
        if self.linked.elf.names[piece.section].startswith(".got"):
            slots = range(piece.start, piece.end, self.linked.word_bytes)
            yield from (piece._replace(start=slot, end=min(slot + slots.step, piece.end)) for slot in slots)
        elif piece.symbols or piece.kind == kinds.ONLY_IN_RAM or self.is_the_linkers(piece):
            yield piece
        elif piece.kind == kinds.UNWINDING:
            bounds = sorted({piece.start, *(one for one in record_starts if piece.start < one < piece.end), piece.end})
            yield from (piece._replace(start=start, end=end) for start, end in zip(bounds, bounds[1:]))
        else:
            may_be_code = not self._is_marked_as_data(piece.start)
            yield from cut_gap(piece, self.content(piece), targets, may_be_code=may_be_code)

    def _resolved(self, found: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """Nothing leads into the middle of a function."""
        for place, target in found:
            if (number := self.number_at(target)) is not None:
                piece = self.pieces[number]
                is_within_a_function = piece.kind == kinds.CODE and piece.symbols and target != piece.start
                if not is_within_a_function and piece.kind not in (kinds.UNWINDING, kinds.PADDING):
                    yield place, number
