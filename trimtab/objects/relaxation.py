"""What a RISC-V linker takes off the calls that the compiler wrote at their full eight bytes."""

from collections.abc import Iterator, Sequence

from trimtab.runtime.elf import RISCV, Elf, Relocation

_CALLS, _RELAX = (18, 19), 51
_HAS_COMPRESSED = 0x1
_COMPRESSED_REACH = 2048


def shortened_calls(elf: Elf, section: int, relocations: Sequence[Relocation]) -> Iterator[tuple[int, int]]:
    """The offset of each call in a section that the linker may shorten, and the bytes that it saves.

    Every call is taken to reach its target in four bytes. Two are enough for one that stays near, in this object.
    """
    if elf.machine != RISCV:
        return
    relaxable = {offset for offset, _, kind, _ in relocations if kind == _RELAX}
    for offset, number, kind, _ in relocations:
        if kind in _CALLS and offset in relaxable:
            start, target = elf.sections[section].offset + offset, elf.symbols[number]
            distance = abs(elf.sections[target.section].offset + target.value - start)
            (jump,) = elf.unpack("I", start + 4)
            is_tail_call = (jump >> 7) & 31 == 0  # it keeps no return address
            has_short_form = elf.flags & _HAS_COMPRESSED and (is_tail_call or not elf.wide)
            yield offset, 6 if has_short_form and target.section and distance < _COMPRESSED_REACH else 4
