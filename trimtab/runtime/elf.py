"""The sections, symbols and relocations of an ELF object.

This runs after every compile, where pyelftools would take about as long as the compile itself, and in the
launcher, which has no packages.
"""

import contextlib
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trimtab.errors import CompileError

MAGIC = b"\x7fELF"
NOBITS, DYNSYM, GROUP = 8, 11, 17
NOTE, THREAD_LOCAL = 7, 0x400
WRITE, ALLOC, EXECUTABLE, LINK_ORDER, RETAIN = 0x1, 0x2, 0x4, 0x80, 0x200000
IN_A_GROUP = 0x200
NO_TYPE, OBJECT, FUNCTION, FILE = 0, 1, 2, 4
GLOBAL, WEAK = 1, 2
X86, MIPS, ARM, X86_64, AARCH64, RISCV = 3, 8, 40, 62, 183, 243
_SYMTAB, _RELA, _REL, _SYMTAB_SHNDX, _CREL = 2, 4, 9, 18, 0x40000014
_LOAD = 1
_MOST_SHARING = 64
"""Names may share their bytes, but only in a damaged file do they add up to so many times its size."""


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Segment(NamedTuple):
    offset: int
    address: int
    load_address: int
    file_size: int
    size: int


class Symbol(NamedTuple):
    name: str
    binding: int
    type: int
    hidden: bool
    section: int
    value: int
    size: int


Relocation = tuple[int, int, int, int]
"""Offset, symbol, type and addend."""


@contextlib.contextmanager
def reading_elf() -> Iterator[None]:
    """Whatever a malformed object makes go wrong in the block becomes a CompileError."""
    try:
        yield
    except (struct.error, IndexError, ValueError, OverflowError, StopIteration) as error:
        raise CompileError(f"the output is a damaged ELF object ({error})") from error


class Elf:
    def __init__(self, data: bytes) -> None:
        if data[:4] != MAGIC:
            raise CompileError("the output is not an ELF object")
        self.data, self.wide, self.order = data, data[4] == 2, "<" if data[5] == 1 else ">"
        header = "18xH20xQI8xHH" if self.wide else "18xH12xII8xHH"
        self.machine, offset, self.flags, count, names = self.unpack(header, 0)
        layout = "IIQQQQIIQQ" if self.wide else "10I"
        first = Section(*self.unpack(layout, offset))  # holds the two numbers that may not fit above
        step = struct.calcsize(layout)
        if offset + (count or first.size) * step > len(data):
            raise ValueError("its table of sections ends beyond the file")
        self.sections = [Section(*self.unpack(layout, offset + i * step)) for i in range(count or first.size)]
        strings = self.sections[first.link if names == 0xFFFF else names]
        self.names = list(self._names(strings, (section.name for section in self.sections)))
        table = next((section for section in self.sections if section.type == _SYMTAB), None)
        self.symbols = list(self.symbols_in(table)) if table else []

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self.order + layout, self.data, offset)

    def content(self, section: Section) -> bytes:
        return self.data[section.offset : section.offset + section.size]

    def rows(self, layout: str, section: Section) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(self.order + layout, self.content(section))

    def string(self, table: Section, offset: int) -> str:
        start = table.offset + offset
        return self.data[start : self.data.index(0, start)].decode(errors="replace")

    def _names(self, table: Section, offsets: Iterable[int]) -> Iterator[str]:
        bytes_left = _MOST_SHARING * len(self.data)
        for offset in offsets:
            name = self.string(table, offset)
            bytes_left -= len(name)
            if bytes_left < 0:
                raise ValueError("its names have no end")
            yield name

    def segments(self) -> list[Segment]:
        """Those that are loaded."""
        offset, step, count = self.unpack("32xQ14xHH" if self.wide else "28xI10xHH", 0)
        layout = "I4xQQQQQ" if self.wide else "6I"
        rows = (self.unpack(layout, offset + index * step) for index in range(count))
        return [Segment(*row[1:]) for row in rows if row[0] == _LOAD]

    def relocated_sections(self) -> Iterator[tuple[int, list[Relocation]]]:
        """The index of each allocated section that has relocations, with them."""
        for table in self.sections:
            if table.type in (_REL, _RELA, _CREL) and self.sections[table.info].flags & ALLOC:
                yield table.info, self._relocations(table)

    def _relocations(self, table: Section) -> list[Relocation]:
        if table.type == _CREL:
            return list(_compact_relocations(self.content(table)))
        has_addend = table.type == _RELA
        if self.wide and self.machine == MIPS:  # a symbol and then four bytes of types, in either byte order
            rows = self.rows("QI3xBq" if has_addend else "QI3xB", table)
            return [(row[0], row[1], row[2], row[3] if has_addend else 0) for row in rows]
        layout, shift = ("QQq", 32) if self.wide else ("IIi", 8)
        mask = (1 << shift) - 1
        if has_addend:
            return [(at, info >> shift, info & mask, addend) for at, info, addend in self.rows(layout, table)]
        return [(at, info >> shift, info & mask, 0) for at, info in self.rows(layout[:2], table)]

    def symbols_in(self, table: Section) -> Iterator[Symbol]:
        far_table = next((section for section in self.sections if section.type == _SYMTAB_SHNDX), None)
        far = [row[0] for row in self.rows("I", far_table)] if far_table else []
        rows = list(self.rows("IBBHQQ" if self.wide else "IIIBBH", table))
        names = self._names(self.sections[table.link], (row[0] for row in rows))
        for index, (name, row) in enumerate(zip(names, rows)):
            info, other, section, value, size = row[1:] if self.wide else (*row[3:], *row[1:3])
            section = far[index] if section == 0xFFFF else section if section < 0xFF00 else 0
            yield Symbol(name, info >> 4, info & 15, other & 3 in (1, 2), section, value, size)


def leb128(stream: Iterator[int], *, signed: bool) -> int:
    value = bits = 0
    while True:
        byte = next(stream)
        value, bits = value | (byte & 0x7F) << bits, bits + 7
        if byte < 0x80:
            return value - (1 << bits) if signed and byte & 0x40 else value


def _compact_relocations(content: bytes) -> list[Relocation]:
    """CREL gives each field as its difference from the previous relocation's, and leaves out those that are 0."""
    stream = iter(content)
    header = leb128(stream, signed=False)
    count, fields, offset_shift = header >> 3, 3 if header & 4 else 2, header & 3
    offset, values, found = 0, [0, 0, 0], []
    for _ in range(count):
        step = leb128(stream, signed=False)
        offset = (offset + (step >> fields << offset_shift)) % 2**32
        for field in range(fields):
            if step >> field & 1:
                values[field] += leb128(stream, signed=True)
        found.append((offset, values[0], values[1], values[2]))
    return found
