"""Which function each part of the unwind data is there for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from trimtab.runtime.elf import Section
from trimtab.runtime.linked_file import LinkedFile

_ARM_INDEX, _CANNOT_UNWIND, _IS_COMPACT = 0x70000001, 1, 1 << 31
_FOUR_RELATIVE_BYTES = 0x1B


class UnwindRecord(NamedTuple):
    address: int
    function: int | None
    """None if several share it."""
    needs: tuple[int, ...] = ()
    """Addresses that it names: a shared record, or a routine."""


def unwind_records(linked: LinkedFile) -> Iterator[UnwindRecord]:
    """Each reaches up to the next."""
    for index in linked.allocated:
        section = linked.elf.sections[index]
        if section.type == _ARM_INDEX and linked.thumb_bit:
            yield from _of_arm(linked, section)
        elif linked.elf.names[index] == ".eh_frame":
            yield from _of_dwarf(linked, section)


def _of_arm(linked: LinkedFile, index: Section) -> Iterator[UnwindRecord]:
    routines = {s.name[-1]: linked.address_of(s) for s in linked.symbols if s.name.startswith("__aeabi_unwind_cpp_pr")}

    def named_at(address: int) -> int:
        offset = (linked.word_at(address) or 0) & ~_IS_COMPACT
        return address + offset - (offset >> 30 << 31) & ~1

    def routine_of(address: int) -> tuple[int, ...]:
        word = linked.word_at(address) or 0
        return (routines.get(str(word >> 24 & 15), -1) if word & _IS_COMPACT else named_at(address),)

    for entry in range(index.address, index.address + index.size - 7, 8):
        function, word = named_at(entry), linked.word_at(entry + 4) or 0
        yield UnwindRecord(entry, function, routine_of(entry + 4) if word & _IS_COMPACT else ())
        if word != _CANNOT_UNWIND and not word & _IS_COMPACT:
            yield UnwindRecord(named_at(entry + 4), function, routine_of(named_at(entry + 4)))


def _of_dwarf(linked: LinkedFile, section: Section) -> Iterator[UnwindRecord]:
    """Only the usual encoding of addresses is read: four bytes, from where they lie."""
    elf, place = linked.elf, 0

    def named_at(offset: int) -> int:
        return section.address + offset + elf.unpack("i", section.offset + offset)[0]

    while place + 16 < section.size:
        length, back, _, _, more_bytes = elf.unpack("IIIIB", section.offset + place)
        if back and length:
            function = named_at(place + 8)
            yield UnwindRecord(section.address + place, function, (section.address + place + 4 - back,))
            if more_bytes == 4 and named_at(place + 17) != section.address + place + 17:
                yield UnwindRecord(named_at(place + 17), function)
        elif length:
            head = elf.data[section.offset + place + 9 : section.offset + place + 24]
            has_routine = head.startswith(b"zPLR\0") and head[9] & 0x7F == _FOUR_RELATIVE_BYTES
            yield UnwindRecord(section.address + place, None, (named_at(place + 19),) if has_routine else ())
        place += 4 + length
