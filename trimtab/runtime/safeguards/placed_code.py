"""What keeps a function in a section of the user's naming safe, while the rest of its file is optimised.

Such a function may run while flash is unreadable. So no caller may take a copy of it, and it may use nothing outside
its own section but variables.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Collection, Iterator

from trimtab.runtime.elf import FUNCTION, NOBITS, WRITE, Elf, Symbol
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.images import Loss
from trimtab.runtime.safeguards.source_text import SourceText
from trimtab.runtime.sizes.measure import source_name
from trimtab.runtime.sizes.memory import Segments

KEEP_RELOCATIONS = "--emit-relocs"


def pins_against_inlining(attribute: str) -> list[str]:
    """Macros that put this attribute after each `section`."""
    return [f"-D{word}(name)={word}(name),{attribute}" for word in ("section", "__section__")]


def is_pinned_throughout(plain: SourceText, pinned: SourceText, attribute: str) -> bool:
    """Whether those macros gave the attribute to all that is placed, and changed nothing else."""
    added = b"," + attribute.encode()
    before, after = (re.sub(rb"\s", b"", text.without_markers) for text in (plain, pinned))
    has_only_added = after.replace(added, b"") == before.replace(added, b"")
    return has_only_added and after.count(added) - before.count(added) == plain.count_of_section_attributes()


def is_variable_in_ram(linked: Elf, symbol: Symbol) -> bool:
    """A section in flash is marked as writable too if a script puts a table of constructors into it."""
    section, name = linked.sections[symbol.section], linked.names[symbol.section]
    is_in_ram = section.type == NOBITS or name in (".data", ".sdata") or Segments(linked).is_copied(section)
    return symbol.type != FUNCTION and bool(section.flags & WRITE) and is_in_ram


def reference_out_of_place(linked: LinkedFile, plain: LinkedFile, held: Collection[str]) -> Loss | None:
    """`linked` has kept its relocations. Besides the `held` functions, any new one in their sections counts."""
    elf, known = linked.elf, {source_name(symbol.name) for symbol in plain.symbols}.difference(held)
    sections = {symbol.section for symbol in linked.symbols if source_name(symbol.name) in held}
    starts = sorted(start for start in linked.functions if linked.section_at(start) in sections)
    for section, address, target in _references(elf, sections):
        place = bisect.bisect_right(starts, address) - 1
        if place < 0 or address >= linked.end_of_function(starts[place]) or linked.names_at(starts[place]) <= known:
            continue
        if target.section not in (0, section) and not is_variable_in_ram(elf, target):
            names, outside = linked.names_at(starts[place]), target.name or elf.names[target.section]
            return Loss(f"{min(names)} would refer to {outside}, which is outside its section", names)
    return None


def _references(elf: Elf, sections: Collection[int]) -> Iterator[tuple[int, int, Symbol]]:
    for section, relocations in elf.relocated_sections():
        if section in sections:
            yield from ((section, address, elf.symbols[number]) for address, number, _, _ in relocations)
