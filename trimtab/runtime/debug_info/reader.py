"""Read DWARF's numbers, strings and forms."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Literal

from trimtab.runtime.elf import Elf

_COMPRESSED, _ZLIB = 0x800, 1
ADDRESS, STRING, IN_STRINGS, IN_LINE_STRINGS, SIGNED, IMPLICIT = 0x01, 0x08, 0x0E, 0x1F, 0x0D, 0x21
_BYTES_OF_FORM = {
    **dict.fromkeys((0x19, IMPLICIT), 0),
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), 1),
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), 2),
    **dict.fromkeys((0x27, 0x2B), 3),
    **dict.fromkeys((0x06, 0x13, 0x1C, 0x28, 0x2C), 4),
    **dict.fromkeys((0x07, 0x14, 0x20, 0x24), 8),
    0x1E: 16,
}
_OFFSETS = (IN_STRINGS, IN_LINE_STRINGS, 0x10, 0x17, 0x1D, 0x1F20, 0x1F21)
_BLOCKS = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0, 0x18: 0}
"""With the bytes of their lengths. 0 is for a LEB128."""


def debug_sections(elf: Elf) -> dict[str, bytes]:
    """By what follows `.debug_`. Empty if one is compressed with anything but zlib."""
    found = {}
    for name, section in zip(elf.names, elf.sections):
        if name.startswith(".debug_") and not name.startswith((".debug_loc", ".debug_frame", ".debug_macro")):
            content = elf.content(section)
            if section.flags & _COMPRESSED:
                if elf.unpack("I", section.offset) != (_ZLIB,):
                    return {}
                content = _decompressed(content[24 if elf.wide else 12 :])
            found[name.removeprefix(".debug_")] = content
    return found


def _decompressed(content: bytes) -> bytes:
    try:
        return zlib.decompress(content)
    except zlib.error as error:
        raise ValueError("its debug information does not decompress") from error


class Reader:
    """A place in one section. Past its end, it raises IndexError or ValueError."""

    def __init__(self, sections: Mapping[str, bytes], order: Literal["little", "big"], address_bytes: int) -> None:
        self.sections, self._order = sections, order
        self.address_bytes, self.offset_bytes, self.data, self.place = address_bytes, 4, b"", 0

    def at(self, section: str, place: int) -> Reader:
        other = Reader(self.sections, self._order, self.address_bytes)
        other.offset_bytes, other.data, other.place = self.offset_bytes, self.sections.get(section, b""), place
        return other

    def number(self, size: int) -> int:
        self.place += size
        if self.place > len(self.data):
            raise ValueError("its debug information ends too soon")
        return int.from_bytes(self.data[self.place - size : self.place], self._order)

    def address(self) -> int:
        return self.number(self.address_bytes)

    def offset(self) -> int:
        return self.number(self.offset_bytes)

    def leb(self, *, signed: bool = False) -> int:
        value = bits = 0
        while True:
            byte, self.place = self.data[self.place], self.place + 1
            value, bits = value | (byte & 0x7F) << bits, bits + 7
            if byte < 0x80:
                return value - (1 << bits) if signed and byte & 0x40 else value

    def string(self) -> str:
        start, self.place = self.place, self.data.index(0, self.place) + 1
        return self.data[start : self.place - 1].decode(errors="replace")

    def end_of_unit(self) -> int:
        """From the length that begins one, which also tells how wide its offsets are."""
        length, self.offset_bytes = self.number(4), 4
        if length == 0xFFFFFFFF:
            length, self.offset_bytes = self.number(8), 8
        return self.place + length

    def value(self, form: int) -> int | str:
        """Of a block, only its length."""
        if form == STRING:
            return self.string()
        if form in (IN_STRINGS, IN_LINE_STRINGS):
            return self.at("str" if form == IN_STRINGS else "line_str", self.offset()).string()
        if form in _BLOCKS:
            length = self.number(_BLOCKS[form]) if _BLOCKS[form] else self.leb()
            self.place += length
            return length
        size = self.address_bytes if form == ADDRESS else self.offset_bytes if form in _OFFSETS else None
        size = _BYTES_OF_FORM.get(form, size)
        return self.leb(signed=form == SIGNED) if size is None else self.number(size)
