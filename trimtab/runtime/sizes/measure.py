"""The sizes of a linked file, of its sections and of its functions."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.elf import ALLOC, FUNCTION, NOBITS, Elf, reading_elf
from trimtab.runtime.sizes.demangling import demangled
from trimtab.runtime.sizes.memory import PADDING, sections_in_ram

_OUTLINED_CODE = "(outlined code)"


def loadable_of(elf: Elf) -> int:
    return sum(section.size for section in elf.sections if section.flags & ALLOC and section.type != NOBITS)


def ram_of(elf: Elf) -> int:
    """Raises CompileError."""
    with reading_elf():
        return sum(section.size for section in sections_in_ram(elf))


def source_name(symbol: str) -> str:
    """Without what a compiler appends to a clone, or LTO to a static symbol."""
    return symbol.partition(".")[0] or symbol


@dataclasses.dataclass(frozen=True)
class Sizes:
    flash: int
    ram: int
    file: int
    sections: Mapping[str, int]
    """Those that are in memory."""
    functions: Mapping[str, int]
    """By symbol, each with its clones. Empty if the file is stripped."""

    @classmethod
    def of(cls, content: bytes) -> Sizes:
        """Raises CompileError."""
        with reading_elf():
            elf = Elf(content)
        sections = Counter[str]()
        for name, section in zip(elf.names, elf.sections):
            if section.flags & ALLOC and name != PADDING:
                sections[name] += section.size
        return cls(loadable_of(elf), ram_of(elf), len(content), sections, _function_sizes(elf))


def _function_sizes(elf: Elf) -> Counter[str]:
    """Code with several names, such as folded functions, counts once, for the first in the alphabet."""
    defined = (symbol for symbol in elf.symbols if symbol.type == FUNCTION and symbol.section and symbol.size)
    by_place = {(symbol.section, symbol.value): symbol for symbol in sorted(defined, reverse=True)}
    sizes = Counter[str]()
    for symbol in by_place.values():
        sizes[_OUTLINED_CODE if symbol.name.startswith(OUTLINED) else source_name(symbol.name)] += symbol.size
    return sizes


class SizeChange(NamedTuple):
    name: str
    before: int
    after: int

    @property
    def growth(self) -> int:
        return self.after - self.before


def changes(before: Mapping[str, int], after: Mapping[str, int]) -> list[SizeChange]:
    """The largest first, whichever way they go."""
    every = (SizeChange(name, before.get(name, 0), after.get(name, 0)) for name in {*before, *after})
    return sorted((one for one in every if one.growth), key=lambda one: (-abs(one.growth), one.name))


def function_changes(before: Sizes, after: Sizes) -> list[SizeChange]:
    """Demangled, which makes one function of a constructor's variants. Empty if either file is stripped."""
    if not (before.functions and after.functions):
        return []
    old, new = Counter[str](), Counter[str]()
    for one in changes(before.functions, after.functions):
        name = demangled(one.name)
        old[name] += one.before
        new[name] += one.after
    return changes(old, new)
