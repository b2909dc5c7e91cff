"""A linked file, as its processor sees it: what lies at each address."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.runtime.elf import (
    AARCH64,
    ALLOC,
    ARM,
    EXECUTABLE,
    FILE,
    FUNCTION,
    NO_TYPE,
    NOBITS,
    Elf,
    Section,
    Symbol,
    reading_elf,
)
from trimtab.runtime.sizes.measure import source_name

DATA, CODE = "$d", "$x"
_CORE_VECTORS, _MOST_VECTORS = 16, 512
_RELA, _REL = 4, 9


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

    @functools.cached_property
    def labels(self) -> dict[int, list[Symbol]]:
        """The symbols among the code that have no type, as those of assembly often have, by address."""
        found = defaultdict(list)
        for symbol in self.symbols:
            is_in_code = self.elf.sections[symbol.section].flags & EXECUTABLE
            if symbol.type == NO_TYPE and is_in_code and self.section_at(symbol.value) == symbol.section:
                found[symbol.value].append(symbol)
        return dict(found)

    def _symbols_at(self, address: int) -> list[Symbol]:
        return self.functions.get(address) or self.labels.get(address, [])

    def names_at(self, function: int) -> frozenset[str]:
        return frozenset(source_name(symbol.name) for symbol in self._symbols_at(function))

    def symbol_at(self, function: int) -> str:
        return min((symbol.name for symbol in self._symbols_at(function)), default=f"{function:#x}")

    @functools.cached_property
    def files(self) -> dict[int, str]:
        """The source of each static function, by address. LTO makes up names for them."""
        found, file = {}, ""
        for symbol in self.elf.symbols:
            if symbol.type == FILE:
                file = symbol.name
            elif symbol.type == FUNCTION and not symbol.binding:
                found[self.address_of(symbol)] = file
        return found

    @functools.cached_property
    def boundaries(self) -> frozenset[int]:
        """Where a function, or a cold part of one, starts or ends."""
        symbols = [symbol for symbol in self.symbols if symbol.type == FUNCTION]
        return frozenset(self.address_of(symbol) + offset for symbol in symbols for offset in (0, symbol.size))

    @functools.cached_property
    def _function_ends(self) -> list[int]:
        """Where what has no size must end."""
        sections = (self.elf.sections[index] for index in self._loaded)
        return sorted({*self.functions, *(section.address + section.size for section in sections)})

    @functools.cached_property
    def _label_ends(self) -> list[int]:
        others = (
            symbol.value for symbol in self.symbols if symbol.type != FUNCTION and (symbol.binding or symbol.size)
        )
        return sorted({*self._function_ends, *others})

    def end_of_function(self, start: int) -> int:
        """Where the one that starts there ends, or else where the next begins."""
        size = max((symbol.size for symbol in self.functions.get(start, ())), default=0)
        return start + size if size else _next_above(start, self._function_ends)

    def end_of(self, start: int) -> int:
        """The same, but code without a size also ends at the next global symbol or variable."""
        has_size = any(symbol.size for symbol in self.functions.get(start, ()))
        return self.end_of_function(start) if has_size else _next_above(start, self._label_ends)

    def cold_parts(self, function: int) -> list[range]:
        return [part for symbol in self.functions.get(function, ()) for part in self._cold_parts.get(symbol.name, ())]

    @functools.cached_property
    def _cold_parts(self) -> dict[str, list[range]]:
        found = defaultdict(list)
        for symbol in self.symbols:
            if symbol.type == FUNCTION and ".cold" in symbol.name:
                start = self.address_of(symbol)
                found[symbol.name.partition(".cold")[0]].append(range(start, start + symbol.size))
        return dict(found)

    @property
    def marks_its_code(self) -> bool:
        """Whether mapping symbols tell code from data."""
        return self.elf.machine in (ARM, AARCH64)

    def function_behind(self, pointer: int) -> int | None:
        address = pointer & ~self.thumb_bit
        return address if any(symbol.value == pointer for symbol in self.functions.get(address, ())) else None

    def section_at(self, address: int) -> int | None:
        """The index of the one whose content lies there."""
        index = self._loaded[bisect.bisect_right(self._starts, address) - 1] if self._loaded else 0
        return index if 0 <= address - self.elf.sections[index].address < self.elf.sections[index].size else None

    def _loaders_relocations(self) -> Iterator[tuple[int, Symbol | None, int | None]]:
        """The address, the symbol and the addend of each. The addend is None if it lies at the address."""
        elf = self.elf
        layout, shift = ("QQq", 32) if elf.wide else ("IIi", 8)
        for table in (section for section in elf.sections if section.type in (_REL, _RELA) and section.flags & ALLOC):
            symbols = list(elf.symbols_in(elf.sections[table.link])) if table.link else []
            for address, info, *addend in elf.rows(layout if table.type == _RELA else layout[:2], table):
                number = info >> shift
                yield address, symbols[number] if 0 < number < len(symbols) else None, addend[0] if addend else None

    @functools.cached_property
    def bound_by_the_loader(self) -> frozenset[str]:
        """The symbols that the file defines, and that it still asks the loader for."""
        return frozenset(symbol.name for _, symbol, _ in self._loaders_relocations() if symbol and symbol.section)

    @functools.cached_property
    def relocated(self) -> dict[int, int]:
        """What the loader will write at each address, less where it loads the file."""
        return {
            address: addend + (symbol.value if symbol else 0)
            for address, symbol, addend in self._loaders_relocations()
            if addend is not None
        }

    def pointer_at(self, address: int) -> int:
        """As it is once the file is loaded. 0 if the file has nothing there."""
        return self.relocated.get(address) or self.word_at(address) or 0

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
        for symbol in self.elf.symbols if self.marks_its_code else ():
            if symbol.name.startswith("$"):
                marks[symbol.section][symbol.value] = symbol.name[:2]
        for index in self._loaded:
            section = self.elf.sections[index]
            kinds = self._kinds_in(index, section) | marks[index]
            content, end = self.elf.content(section), section.address + section.size
            for start, stop in zip(sorted(kinds), [*sorted(kinds)[1:], end]):
                part = content[start - section.address : stop - section.address]
                yield Stretch(kinds[start], self.elf.names[index], start, part)

    def _kinds_in(self, index: int, section: Section) -> dict[int, str]:
        """Where no mapping symbols tell, code is what the symbols of functions cover."""
        kinds = {section.address: DATA}
        if not self.marks_its_code:
            own = [symbol for symbol in self.symbols if symbol.section == index]
            kinds |= {symbol.value + symbol.size: DATA for symbol in own if symbol.type == FUNCTION and symbol.size}
            kinds |= {symbol.value: CODE for symbol in own if symbol.type == FUNCTION or symbol.value == self.entry}
        return {start: kind for start, kind in kinds.items() if start < section.address + section.size}

    @functools.cached_property
    def vector_table(self) -> dict[int, int]:
        """A Cortex-M's handlers, reset first, by the address of their places in the table. Otherwise empty."""
        if self.elf.machine != ARM:
            return {}
        within_sections = (symbol.value for symbol in self.symbols if self.word_at(symbol.value + 4) == self.entry | 1)
        for start in itertools.chain(self._starts, within_sections):
            reset = self.word_at(start + 4) or 0
            if (self.word_at(start) or 0) % 4 == 0 and reset & 1 and self.function_behind(reset) is not None:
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


def _next_above(address: int, ends: list[int]) -> int:
    place = bisect.bisect_right(ends, address)
    return ends[place] if place < len(ends) else address + 1
