"""Read an ELF object as atoms: the pieces that a linker keeps or drops whole, and what each refers to.

This runs after every compile, where pyelftools would take about as long as the compile itself, so the
three tables that it needs are unpacked directly.
"""

import bisect
import dataclasses
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.errors import CompileError

_SYMTAB, _RELA, _NOBITS, _REL, _GROUP, _SYMTAB_SHNDX = 2, 4, 8, 9, 17, 18
_ALWAYS_KEPT_TYPES = {7, 14, 15, 16}  # notes, and the init, fini and preinit arrays
_ALLOC, _LINK_ORDER, _RETAIN = 0x2, 0x80, 0x200000
_FUNCTION = 2
_UNWIND_INDEX_BYTES = 8  # the linker adds a line to .eh_frame_hdr for each function's unwind record
# A section of any other name, such as a vector table, is there for a linker script to keep.
_USUAL = (".text", ".data", ".rodata", ".bss", ".tdata", ".tbss", ".sdata", ".sbss", ".srodata", ".gcc_", ".ARM.")
_SATELLITES = (".gcc_except_table.", ".rodata.", ".ARM.extab.text.")


@dataclasses.dataclass(slots=True, eq=False)
class Atom:
    """A COMDAT group, a section, or one function of a shared section, with its unwind data."""

    name: str
    """The same in every compile of the module. Names that are private to it start with its scope."""
    scope: str
    size: int = 0
    code: int = 0
    """The part of `size` that is a function's instructions."""
    references: set[str] = dataclasses.field(default_factory=set)
    optional: bool = True
    """The compiler leaves it out when nothing in the module refers to it."""
    shared: bool = False
    """It stands for a section of several functions, which are kept or dropped together."""


@dataclasses.dataclass(frozen=True)
class ObjectGraph:
    scope: str
    symbols: dict[str, Atom]
    """Every name by which an atom of this object can be referred to."""
    strong: tuple[str, ...]
    """Symbols that win over weak definitions elsewhere."""
    visible: tuple[str, ...]
    """Symbols that a shared library would export."""
    kept: tuple[str, ...]
    """Atoms that survive garbage collection unreferenced."""
    loadable: int = 0
    """The bytes of the object's allocated sections that occupy file space."""

    @classmethod
    def empty(cls, scope: str) -> "ObjectGraph":
        return cls(scope, {}, (), (), ())

    def function(self, name: str) -> Atom | None:
        return self.symbols.get(name) or self.symbols.get(f"{self.scope}:{name}")


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    binding: int
    type: int
    hidden: bool
    section: int
    value: int
    size: int


class _Elf:
    def __init__(self, data: bytes) -> None:
        if data[:4] != b"\x7fELF":
            raise CompileError("the output is not an ELF object")
        self.data, self.wide, self.order = data, data[4] == 2, "<" if data[5] == 1 else ">"
        offset, count, names = self.unpack("40xQ12xHH" if self.wide else "32xI12xHH", 0)
        layout = "IIQQQQIIQQ" if self.wide else "10I"
        first = _Section(*self.unpack(layout, offset))  # holds the two numbers that may not fit above
        step = struct.calcsize(layout)
        self.sections = [_Section(*self.unpack(layout, offset + i * step)) for i in range(count or first.size)]
        strings = self.sections[first.link if names == 0xFFFF else names]
        self.names = [self.string(strings, section.name) for section in self.sections]
        self.symbols = [symbol for s in self.sections if s.type == _SYMTAB for symbol in self._symbols(s)]

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self.order + layout, self.data, offset)

    def rows(self, layout: str, section: _Section) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(self.order + layout, self.data[section.offset : section.offset + section.size])

    def string(self, table: _Section, offset: int) -> str:
        start = table.offset + offset
        return self.data[start : self.data.index(0, start)].decode(errors="replace")

    def relocations(self, section: _Section) -> list[tuple[int, int, int]]:
        """Offset, symbol and addend of each."""
        layout, shift = ("QQq", 32) if self.wide else ("IIi", 8)
        if section.type == _REL:
            return [(at, info >> shift, 0) for at, info in self.rows(layout[:2], section)]
        return [(at, info >> shift, addend) for at, info, addend in self.rows(layout, section)]

    def _symbols(self, table: _Section) -> Iterator[_Symbol]:
        far = [row[0] for s in self.sections if s.type == _SYMTAB_SHNDX for row in self.rows("I", s)]
        for index, row in enumerate(self.rows("IBBHQQ" if self.wide else "IIIBBH", table)):
            name, info, other, section, value, size = row if self.wide else (row[0], *row[3:], *row[1:3])
            section = far[index] if section == 0xFFFF else section if section < 0xFF00 else 0
            text = self.string(self.sections[table.link], name)
            yield _Symbol(text, info >> 4, info & 15, other & 3 in (1, 2), section, value, size)


class _Builder:
    def __init__(self, elf: _Elf, scope: str) -> None:
        self.elf, self.scope = elf, scope
        self.defined: dict[int, list[_Symbol]] = defaultdict(list)
        for symbol in elf.symbols:
            if symbol.section and symbol.name and (symbol.binding or symbol.type == _FUNCTION):
                self.defined[symbol.section].append(symbol)
        self.symbols: dict[str, Atom] = {}
        self.of_section: dict[int, Atom] = {}
        self.parts: dict[int, tuple[list[int], list[Atom]]] = {}
        self.kept: list[str] = []

    def label(self, symbol: _Symbol) -> str:
        return symbol.name if symbol.binding else f"{self.scope}:{symbol.name}"

    def new_atom(self, symbols: list[_Symbol], section: int) -> Atom:
        name = min(map(self.label, symbols), default=f"{self.scope}:{self.elf.names[section]}")
        while name in self.symbols:
            name += "'"
        atom = self.symbols[name] = Atom(name, self.scope)
        for symbol in symbols:
            self.symbols[self.label(symbol)] = atom
            atom.optional &= symbol.binding != 1
            if symbol.type == _FUNCTION:
                atom.code = max(atom.code, symbol.size)
        return atom

    def add_sections(self) -> None:
        elf = self.elf
        for section in elf.sections:
            if section.type == _GROUP:
                members = [row[0] for row in elf.rows("I", section)][1:]
                atom = self.new_atom([s for member in members for s in self.defined[member]], members[0])
                self.of_section.update(dict.fromkeys(members, atom))
        for index, section in enumerate(elf.sections):
            name = elf.names[index]
            if not section.flags & _ALLOC or name == ".eh_frame":
                continue
            atom = self.of_section[index] = self.of_section.get(index) or self.host(index) or self.split(index)
            if section.type != _NOBITS:
                atom.size += section.size + -section.size % max(section.alignment, 1)
            if section.type in _ALWAYS_KEPT_TYPES or section.flags & _RETAIN or not name.startswith(_USUAL):
                self.kept.append(atom.name)

    def host(self, index: int) -> Atom | None:
        """The function whose exception table or jump tables this section holds."""
        section, name = self.elf.sections[index], self.elf.names[index]
        if section.flags & _LINK_ORDER:
            return self.of_section.get(section.link)
        for prefix in _SATELLITES:
            if name.startswith(prefix) and not self.defined[index]:
                function = name.removeprefix(prefix)
                return self.symbols.get(function) or self.symbols.get(f"{self.scope}:{function}")
        return None

    def split(self, index: int) -> Atom:
        """The section's atom. Where it holds several functions, each gets an atom that is tied to it."""
        functions: dict[int, list[_Symbol]] = defaultdict(list)
        for symbol in self.defined[index]:
            if symbol.type == _FUNCTION:
                functions[symbol.value & ~1 if not self.elf.wide else symbol.value].append(symbol)
        if len(functions) < 2:
            return self.new_atom(self.defined[index], index)
        whole = self.new_atom([s for s in self.defined[index] if s.type != _FUNCTION], index)
        whole.shared = True
        starts = sorted(functions)
        self.parts[index] = starts, [self.new_atom(functions[start], index) for start in starts]
        for part in self.parts[index][1]:
            part.size = part.code
            whole.size -= part.code
            part.references.add(whole.name)
            whole.references.add(part.name)
        return whole

    def at(self, section: int, offset: int) -> Atom | None:
        if section in self.parts:
            starts, parts = self.parts[section]
            return parts[max(bisect.bisect_right(starts, offset) - 1, 0)]
        return self.of_section.get(section)

    def add_references(self) -> None:
        elf = self.elf
        targets = [
            s.name if s.binding else atom.name if (atom := self.of_section.get(s.section)) else "" for s in elf.symbols
        ]
        for section in elf.sections:
            if section.type not in (_REL, _RELA) or not elf.sections[section.info].flags & _ALLOC:
                continue
            relocations = elf.relocations(section)
            if elf.names[section.info] == ".eh_frame":
                self.add_unwind_records(elf.sections[section.info], sorted(relocations), targets)
                continue
            for offset, symbol, _ in relocations:
                if (atom := self.at(section.info, offset)) and targets[symbol]:
                    atom.references.add(targets[symbol])

    def add_unwind_records(self, frames: _Section, relocations: list[tuple[int, int, int]], targets: list[str]) -> None:
        """Charge each record to its function. The few common headers are merged by the linker, and free."""
        offsets = [offset for offset, _, _ in relocations]
        start = 0
        while start + 8 <= frames.size:
            length, header = self.elf.unpack("II", frames.offset + start)
            end = start + 4 + length
            inside = relocations[bisect.bisect_left(offsets, start) : bisect.bisect_left(offsets, end)]
            if header and inside:
                symbol = self.elf.symbols[inside[0][1]]
                if atom := self.at(symbol.section, symbol.value + inside[0][2]):
                    atom.size += end - start + _UNWIND_INDEX_BYTES
                    atom.references.update(targets[index] for _, index, _ in inside[1:] if targets[index])
            start = end


def read_atoms(data: bytes, scope: str) -> ObjectGraph:
    """`scope` keeps this object's private names apart from those of the others in the program."""
    try:
        builder = _Builder(_Elf(data), scope)
        builder.add_sections()
        builder.add_references()
    except (struct.error, IndexError, ValueError) as error:
        raise CompileError(f"the output is a damaged ELF object ({error})") from error
    public = [s for s in builder.elf.symbols if s.binding and s.section and s.name in builder.symbols]
    return ObjectGraph(
        scope,
        builder.symbols,
        strong=tuple(s.name for s in public if s.binding == 1),
        visible=tuple(s.name for s in public if not s.hidden),
        kept=tuple(builder.kept),
        loadable=sum(s.size for s in builder.elf.sections if s.flags & _ALLOC and s.type != _NOBITS),
    )
