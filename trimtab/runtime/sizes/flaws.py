"""Why a file's sizes would mean nothing, so that it must neither pass a limit nor fail one."""

from __future__ import annotations

import bisect
import itertools

from trimtab.runtime.elf import ALLOC, EXECUTABLE, NOBITS, NOTE, THREAD_LOCAL, Elf, Section, reading_elf
from trimtab.runtime.sizes.memory import PADDING, Segments

_UNUSED, _RELOCATABLE = 0, 1


def flaw_in(content: bytes) -> str | None:
    """It follows the file's name in a sentence. Raises CompileError for what cannot be read at all."""
    with reading_elf():
        elf = Elf(content)
        stored = [section for section in elf.sections if section.size and section.type not in (_UNUSED, NOBITS)]
        if any(section.offset + section.size > len(content) for section in stored):
            return "is damaged: a section ends beyond the file"
        if _overlap(stored):
            return "is damaged: its sections overlap"
        is_object = elf.unpack("H", 16) == (_RELOCATABLE,)
        if any(symbol.name == "__gnu_lto_slim" for symbol in elf.symbols if is_object):
            return "is for LTO, and has no code yet"
        if _has_no_program(elf, stored) and not (is_object and _is_empty(elf)):
            has_debug_information = any(name.startswith((".debug", ".zdebug")) for name in elf.names)
            return "holds only debug information" if has_debug_information else "has no sections with code or data"
        if _disagrees_with_segments(elf):
            return "is damaged: its sections and its segments disagree"
    return None


def _overlap(stored: list[Section]) -> bool:
    spans = sorted((section.offset, section.offset + section.size) for section in stored)
    return any(start < end for (_, end), (start, _) in zip(spans, spans[1:]))


def _has_no_program(elf: Elf, stored: list[Section]) -> bool:
    """A file of debug information keeps the program's notes, and the headers of its sections without their content."""
    loaded = [section for section in stored if section.flags & ALLOC and section.type != NOTE]
    lacks_code = any(section.flags & EXECUTABLE and section.type == NOBITS for section in elf.sections)
    return not loaded or (lacks_code and not any(section.flags & EXECUTABLE for section in loaded))


def _is_empty(elf: Elf) -> bool:
    """A source may have nothing for this configuration, or only variables that start as zero."""
    is_split_debug_information = any(name.endswith(".dwo") for name in elf.names)
    return not (is_split_debug_information or any(one.size and one.flags & EXECUTABLE for one in elf.sections))


def _disagrees_with_segments(elf: Elf) -> bool:
    """A script may leave a section out of every segment, but not a part of one."""
    segments, by_offset = elf.segments(), Segments(elf)
    if any(segment.file_size and segment.offset + segment.file_size > len(elf.data) for segment in segments):
        return True
    by_address = sorted((segment.address, segment.address + segment.size) for segment in segments)
    ends = list(itertools.accumulate((end for _, end in by_address), max))
    for name, section in zip(elf.names, elf.sections):
        if not section.flags & ALLOC or section.flags & THREAD_LOCAL or name == PADDING:
            continue
        segment = by_offset.holding(section)
        if segment and section.offset + section.size > segment.offset + segment.file_size:
            return True
        below = bisect.bisect_left(by_address, (section.address + 1, 0))
        if below and section.address < ends[below - 1] < section.address + section.size:
            return True
        if section.address + section.size > 1 << (64 if elf.wide else 32) or (section.type == _UNUSED and section.size):
            return True
    return False
