"""How a Cortex-M takes an interrupt: where its handler comes from, and what it pushes first."""

import itertools
from collections.abc import Iterator, Mapping

from trimtab.objects.chains import reached_from
from trimtab.objects.routine import Routine
from trimtab.runtime.elf import Elf, leb128

_SYSTEM_CONTROL_SPACE, _VECTOR_TABLE_REGISTER = range(0xE000E000, 0xE000F000), 0xE000ED08
_BASES = {0xE000E000, 0xE000ED00}
"""Of the blocks of registers that have it."""
_BASIC, _ALIGNMENT, _FLOATS = 32, 4, 72
_SECURE, _SECURE_FLOATS = 40, 64
"""Armv8-M hides the remaining registers too, when an interrupt that is not secure stops secure code."""
_ATTRIBUTES = 0x70000003
_VENDOR, _HEADER_BYTES = b"aeabi\0", 5
_ARCHITECTURE, _COMPATIBILITY = 6, 32
_TEXT_TAGS = (4, 5)
_WITHOUT_SECURE_STATE = range(16)
"""The architectures before Armv8-M."""


def may_install_handlers(routines: Mapping[int, Routine]) -> bool:
    """Whether one may use the register that holds the vector table's address, itself or in what it calls."""
    for start, routine in routines.items():
        if bases := [one for one in routine.constants if one in _SYSTEM_CONTROL_SPACE]:
            offsets = {0}.union(*(routines[one].offsets for one in reached_from(routines, [start])))
            is_handed_on = not routine.offsets and not _BASES.isdisjoint(bases)
            distances = (_VECTOR_TABLE_REGISTER - base - added for base in bases for added in offsets)
            if is_handed_on or not offsets.isdisjoint(distances):
                return True
    return False


def exception_frame(elf: Elf, *, uses_floats: bool) -> int:
    frame = _BASIC + _ALIGNMENT + (_FLOATS if uses_floats else 0)
    if _architecture(elf) in _WITHOUT_SECURE_STATE:
        return frame
    return frame + _SECURE + (_SECURE_FLOATS if uses_floats else 0)


def _architecture(elf: Elf) -> int | None:
    """None if the file does not say."""
    content = b"".join(elf.content(section) for section in elf.sections if section.type == _ATTRIBUTES)
    stream = iter(content.partition(_VENDOR)[2][_HEADER_BYTES:])
    try:
        while (tag := leb128(stream, signed=False)) != _ARCHITECTURE:
            _skip_value(tag, stream)
        return leb128(stream, signed=False)
    except StopIteration:
        return None


def _skip_value(tag: int, stream: Iterator[int]) -> None:
    is_text = tag in _TEXT_TAGS or (tag > _COMPATIBILITY and tag % 2 == 1)
    if not is_text:
        leb128(stream, signed=False)
    if is_text or tag == _COMPATIBILITY:
        bytes(itertools.takewhile(bool, stream))
