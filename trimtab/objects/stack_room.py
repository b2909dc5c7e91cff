"""How many bytes an image leaves for its stack."""

import re

from trimtab.runtime.linked_file import LinkedFile

_ONLY_THE_STACK = re.compile(r"\.?_*(main_|user_)?stack(_dummy)?")
_ONE_MEMORY = 1 << 24
"""Addresses that are further apart lie in different memories."""


def room_for_the_stack(linked: LinkedFile) -> int | None:
    """The size of a section for it or, on a Cortex-M, what lies free below its top. None if there is neither."""
    sections = list(zip(linked.elf.names, linked.elf.sections, strict=True))
    if sizes := [section.size for name, section in sections if section.size and _ONLY_THE_STACK.fullmatch(name)]:
        return max(sizes)
    top = linked.pointer_at(min(linked.vector_table) - linked.word_bytes) if linked.vector_table else None
    used = (sections[index][1] for index in linked.allocated if "stack" not in sections[index][0])
    gaps = (top - section.address - section.size for section in used if top)
    return min((gap for gap in gaps if 0 < gap < _ONE_MEMORY), default=None)
