"""What only the linked files can tell of outlining: which functions to leave alone, and whether a stub is in reach."""

from __future__ import annotations

from collections import Counter

from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.images import Loss

OUT_OF_REACH = "outlined code would lie too far from its callers"


def functions_left_alone(plain: LinkedFile) -> set[str]:
    """Where the image or an interrupt starts, and all that lies apart from most of the code."""
    sections = {start: plain.section_at(start) for start in plain.functions}
    usual = [section for section, _ in Counter(sections.values()).most_common(1)]
    apart = (start for start, section in sections.items() if section not in usual)
    return set[str]().union(*map(plain.names_at, (plain.entry, *plain.vector_table.values(), *apart)))


def has_stubs(linked: LinkedFile) -> bool:
    return any(symbol.name.startswith(OUTLINED) for symbol in linked.symbols)


def stub_out_of_reach(linked: LinkedFile) -> Loss | None:
    """The linker would call it through a veneer, which may change a register that its caller still needs."""
    has_veneer = any(one.name.startswith(f"__{OUTLINED}") and "veneer" in one.name for one in linked.symbols)
    return Loss(OUT_OF_REACH) if has_veneer else None
