"""A linked file, as its processor sees it: what lies at each address."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.runtime.elf import AARCH64, ALLOC, ARM, EXECUTABLE, FUNCTION, NOBITS, Elf, Section, Symbol, reading_elf
from trimtab.runtime.sizes.measure import source_name

DATA, CODE = "$d", "$x"
_CORE_VECTORS, _MOST_VECTORS = 16, 512


class Stretch(NamedTuple):
    kind: str
    """As Arm's mapping symbols name it: `$t` for Thumb, `$a` for Arm, `$x` for other code, and `$d` for data."""
    section: str
    address: int
    content: bytes


class LinkedFile:
    def __init__(self, content: bytes) -> None:
        """Raises CompileError."""
        with reading_elf():
            self.elf = elf = Elf(content)
            self.entry = elf.unpack("Q" if elf.wide else "I", 24)[0] & ~self.thumb_bit
        self.word_bytes = 8 if elf.wide else 4
        allocated = (index for index, section in enumerate(elf.sections) if section.flags & ALLOC and section.size)
        self.allocated = sorted(allocated, key=lambda index: elf.sections[index].address)
        self._loaded = [index for index in self.allocated if elf.sections[index].type != NOBITS]
        self._starts = [elf.sections[index].address for index in self._loaded]

    @property
    def thumb_bit(self) -> int:
        """What a pointer to a function may have in its lowest bit."""
        return int(self.elf.machine == ARM)

    def address_of(self, symbol: Symbol) -> int:
        return symbol.value & ~self.thumb_bit if symbol.type == FUNCTION else symbol.value

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """Those that name something in memory."""
        allocated = set(self.allocated)
        return [s for s in self.elf.symbols if s.section in allocated and s.name and not s.name.startswith(("$", ".L"))]

    @functools.cached_property
    def functions(self) -> dict[int, list[Symbol]]:
        """By address. GCC's cold parts belong to the functions that jump to them."""
        found = defaultdict(list)
        for symbol in self.symbols:
            if symbol.type == FUNCTION and ".cold" not in symbol.name:
                found[self.address_of(symbol)].append(symbol)
        return dict(found)

    def names_at(self, function: int) -> frozenset[str]:
        return frozenset(source_name(symbol.name) for symbol in self.functions.get(function, ()))

    def function_behind(self, pointer: int) -> int | None:
        address = pointer & ~self.thumb_bit
        return address if any(symbol.value == pointer for symbol in self.functions.get(address, ())) else None

    def section_at(self, address: int) -> int | None:
        """The index of the one whose content lies there."""
        index = self._loaded[bisect.bisect_right(self._starts, address) - 1] if self._loaded else 0
        return index if 0 <= address - self.elf.sections[index].address < self.elf.sections[index].size else None

    def word_at(self, address: int) -> int | None:
        if (index := self.section_at(address)) is None:
            return None
        section = self.elf.sections[index]
        start = section.offset + address - section.address
        return int.from_bytes(
            self.elf.data[start : start + self.word_bytes], "little" if self.elf.order == "<" else "big"
        )

    def stretches(self) -> Iterator[Stretch]:
        """All its content, with code and data apart."""
        marks = defaultdict[int, dict[int, str]](dict)
        for symbol in self.elf.symbols if self.elf.machine in (ARM, AARCH64) else ():
            if symbol.name.startswith("$"):
                marks[symbol.section][symbol.value] = symbol.name[:2]
        for index in self._loaded:
            section = self.elf.sections[index]
            kinds = self._kinds_in(index, section) | marks[index]
            content, end = self.elf.content(section), section.address + section.size
            for start, stop in itertools.pairwise([*sorted(kinds), end]):
                part = content[start - section.address : stop - section.address]
                yield Stretch(kinds[start], self.elf.names[index], start, part)

    def _kinds_in(self, index: int, section: Section) -> dict[int, str]:
        """Where no mapping symbols tell, code is what the symbols of functions cover."""
        kinds = {section.address: DATA}
        if section.flags & EXECUTABLE and self.elf.machine not in (ARM, AARCH64):
            own = [symbol for symbol in self.symbols if symbol.section == index]
            kinds |= {symbol.value + symbol.size: DATA for symbol in own if symbol.type == FUNCTION and symbol.size}
            kinds |= {symbol.value: CODE for symbol in own if symbol.type == FUNCTION or symbol.value == self.entry}
        return {start: kind for start, kind in kinds.items() if start < section.address + section.size}

    @functools.cached_property
    def vector_table(self) -> dict[int, int]:
        """A Cortex-M's handlers, reset first, by the address of their places in the table. Otherwise empty."""
        for start in self._starts if self.elf.machine == ARM else ():
            if (self.word_at(start) or 0) % 4 == 0 and self.function_behind(self.word_at(start + 4) or 0) is not None:
                return dict(self._vectors(start))
        return {}

    def _vectors(self, start: int) -> Iterator[tuple[int, int]]:
        length = max((symbol.size for symbol in self.symbols if symbol.value == start), default=0) // 4
        for number in range(1, length or _MOST_VECTORS):
            word = self.word_at(start + 4 * number)
            if word and (handler := self.function_behind(word)) is not None:
                yield start + 4 * number, handler
            elif word != 0 and number >= _CORE_VECTORS:
                return
