"""The compile units of a linked file. Only the first entry of each is read, so that a large program takes seconds."""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Iterator, Sequence

from trimtab.runtime.debug_info.reader import ADDRESS, IMPLICIT, Reader, debug_sections
from trimtab.runtime.elf import Elf

_NAME, _LINES, _LOW, _HIGH, _FOLDER, _RANGES = 0x03, 0x10, 0x11, 0x12, 0x1B, 0x55
_STRINGS_BASE, _ADDRESSES_BASE, _RANGES_BASE, _SPLIT_NAME = 0x72, 0x73, 0x74, 0x76
_STRING_BY_INDEX, _ADDRESS_BY_INDEX, _RANGES_BY_INDEX = (0x1A, *range(0x25, 0x29)), (0x1B, *range(0x29, 0x2D)), 0x23
_BYTES_AFTER_HEADER = {1: 0, 3: 0, 4: 8}
"""For each kind of unit that may have code."""
_PLACE_OF_AN_ARGUMENT = re.compile(rb"(\x01[\x50-\x6f]|\x02[\x70-\x8f].)\Z", re.DOTALL)
"""A register, or a slot of the stack. The address that follows it is passed in a call."""
FROM_GCCS_LTO = "<artificial>"


class CompileUnit:
    def __init__(self, reader: Reader, version: int, abbreviations: int, extent: range) -> None:
        """`reader` stands at its first entry. `extent` is where it lies in its section."""
        self._reader, self._version, self.extent = reader, version, extent
        self._forms, self._values = dict[int, int](), dict[int, "int | str"]()
        for attribute, form in _attributes(reader.at("abbrev", abbreviations), reader.leb()):
            self._forms[attribute], self._values[attribute] = form, reader.value(form)
        self.folder, name = self._text(_FOLDER), self._text(_NAME) or self._text(_SPLIT_NAME)
        self.source = name if name == FROM_GCCS_LTO else self.path_of(name)

    def path_of(self, *parts: str) -> str:
        return os.path.normpath(os.path.join(self.folder, *parts))  # noqa: PTH118

    def _number(self, attribute: int) -> int:
        return int(self._values.get(attribute, 0))

    def _text(self, attribute: int) -> str:
        if self._forms.get(attribute) not in _STRING_BY_INDEX:
            return str(self._values.get(attribute, ""))
        place = self._number(_STRINGS_BASE) + self._number(attribute) * self._reader.offset_bytes
        return self._reader.at("str", self._reader.at("str_offsets", place).offset()).string()

    def _indexed_address(self, index: int) -> int:
        return self._reader.at("addr", self._number(_ADDRESSES_BASE) + index * self._reader.address_bytes).address()

    def _address(self, attribute: int) -> int:
        is_indexed = self._forms.get(attribute) in _ADDRESS_BY_INDEX
        return self._indexed_address(self._number(attribute)) if is_indexed else self._number(attribute)

    @property
    def line_table(self) -> Reader | None:
        return self._reader.at("line", self._number(_LINES)) if _LINES in self._values else None

    def code(self) -> Iterator[range]:
        """What the linker has dropped starts at or near 0."""
        low = self._address(_LOW)
        if _HIGH in self._values:
            is_an_address = self._forms[_HIGH] in (ADDRESS, *_ADDRESS_BY_INDEX)
            yield range(low, self._address(_HIGH) if is_an_address else low + self._number(_HIGH))
        elif _RANGES in self._values:
            yield from self._listed_ranges(low) if self._version >= 5 else self._paired_ranges(low)

    def _paired_ranges(self, base: int) -> Iterator[range]:
        reader = self._reader.at("ranges", self._number(_RANGES))
        while (pair := (reader.address(), reader.address())) != (0, 0):
            if pair[0] == 256**reader.address_bytes - 1:
                base = pair[1]
            else:
                yield range(base + pair[0], base + pair[1])

    def _listed_ranges(self, base: int) -> Iterator[range]:
        place, table = self._number(_RANGES), self._number(_RANGES_BASE)
        if self._forms[_RANGES] == _RANGES_BY_INDEX:
            place = table + self._reader.at("rnglists", table + place * self._reader.offset_bytes).offset()
        reader = self._reader.at("rnglists", place)
        while kind := reader.number(1):  # 1 to 3 begin with an index, 4 with an offset, and 5 to 7 with an address
            first = self._indexed_address(reader.leb()) if kind < 4 else reader.leb() if kind == 4 else reader.address()
            if kind in (1, 5):
                base = first
            elif kind == 4:
                yield range(base + first, base + reader.leb())
            elif kind in (3, 7):
                yield range(first, first + reader.leb())
            else:
                yield range(first, self._indexed_address(reader.leb()) if kind == 2 else reader.address())

    def variables(self, units: Sequence[CompileUnit], starts: Sequence[int]) -> Iterator[tuple[int, CompileUnit]]:
        """Addresses that may be those of variables, each with its unit. `starts` are where the `units` lie.

        They are found by the bytes of an expression that is just an address. After GCC's LTO, such an entry begins
        with the place of the variable's declaration. Clang lists the addresses in a table.
        """
        reader, width = self._reader, self._reader.address_bytes
        for found in re.compile(b"%c\x03" % (width + 1)).finditer(reader.data, self.extent.start, self.extent.stop):
            is_an_argument = _PLACE_OF_AN_ARGUMENT.search(reader.data, found.start() - 3, found.start())
            if found.end() + width <= self.extent.stop and not is_an_argument:
                entry = reader.at("info", found.start() - reader.offset_bytes)
                declaration, _, address = entry.offset(), entry.number(2), entry.address()
                if self.source != FROM_GCCS_LTO:
                    yield address, self
                elif declaration < len(reader.data):
                    yield address, units[bisect.bisect_right(starts, declaration) - 1]
        if _ADDRESSES_BASE in self._values:
            table = reader.at("addr", self._number(_ADDRESSES_BASE) - 2 * reader.offset_bytes)
            end, _ = table.end_of_unit(), table.number(4)
            while table.place < end:
                yield table.address(), self


def _attributes(table: Reader, wanted: int) -> list[tuple[int, int]]:
    """Those of one abbreviation, each with its form."""
    while code := table.leb():
        _tag, _has_children, found = table.leb(), table.number(1), []
        while (pair := (table.leb(), table.leb())) != (0, 0):
            found.append(pair)
            if pair[1] == IMPLICIT:
                table.leb()
        if code == wanted:
            return found
    return []


def compile_units(elf: Elf) -> Iterator[CompileUnit]:
    reader = Reader(debug_sections(elf), "little" if elf.order == "<" else "big", 8 if elf.wide else 4).at("info", 0)
    while (start := reader.place) < len(reader.data):
        end, version, kind = reader.end_of_unit(), reader.number(2), 1
        if version >= 5:
            kind, reader.address_bytes, abbreviations = reader.number(1), reader.number(1), reader.offset()
        else:
            abbreviations, reader.address_bytes = reader.offset(), reader.number(1)
        if reader.address_bytes not in (2, 4, 8):
            raise ValueError("its debug information is damaged")
        if kind in _BYTES_AFTER_HEADER:
            first_entry = reader.at("info", reader.place + _BYTES_AFTER_HEADER[kind])
            yield CompileUnit(first_entry, version, abbreviations, range(start, end))
        reader.place = end
