"""Read an ELF object as atoms: the pieces that a linker keeps or drops whole, and what each refers to."""

import bisect
import dataclasses
from collections import defaultdict

from trimtab.objects.relaxation import shortened_calls
from trimtab.runtime.elf import (
    ALLOC,
    FUNCTION,
    GROUP,
    LINK_ORDER,
    NOBITS,
    RETAIN,
    Elf,
    Relocation,
    Section,
    Symbol,
    reading_elf,
)

_ALWAYS_KEPT_TYPES = {7, 14, 15, 16}  # notes, and the init, fini and preinit arrays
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
    fold: int | None = None
    """Where a link put it, if that is known. Functions at one address were folded into one."""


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

    def functions(self) -> dict[str, Atom]:
        """By the names that the compiler knows them by."""
        return {label.removeprefix(f"{self.scope}:"): atom for label, atom in self.symbols.items() if atom.code}

    def function(self, name: str) -> Atom | None:
        return self.symbols.get(name) or self.symbols.get(f"{self.scope}:{name}")


class _Builder:
    def __init__(self, elf: Elf, scope: str) -> None:
        self.elf, self.scope = elf, scope
        self.defined: dict[int, list[Symbol]] = defaultdict(list)
        for symbol in elf.symbols:
            if symbol.section and symbol.name and (symbol.binding or symbol.type == FUNCTION):
                self.defined[symbol.section].append(symbol)
        self.symbols: dict[str, Atom] = {}
        self.of_section: dict[int, Atom] = {}
        self.parts: dict[int, tuple[list[int], list[Atom]]] = {}
        self.kept: list[str] = []

    def label(self, symbol: Symbol) -> str:
        return symbol.name if symbol.binding else f"{self.scope}:{symbol.name}"

    def new_atom(self, symbols: list[Symbol], section: int) -> Atom:
        name = min(map(self.label, symbols), default=f"{self.scope}:{self.elf.names[section]}")
        while name in self.symbols:
            name += "'"
        atom = self.symbols[name] = Atom(name, self.scope)
        for symbol in symbols:
            self.symbols[self.label(symbol)] = atom
            atom.optional &= symbol.binding != 1
            if symbol.type == FUNCTION:
                atom.code = max(atom.code, symbol.size)
        return atom

    def add_sections(self) -> None:
        elf = self.elf
        for section in elf.sections:
            if section.type == GROUP:
                members = [row[0] for row in elf.rows("I", section)][1:]
                atom = self.new_atom([s for member in members for s in self.defined[member]], members[0])
                self.of_section.update(dict.fromkeys(members, atom))
        for index, section in enumerate(elf.sections):
            name = elf.names[index]
            if not section.flags & ALLOC or name == ".eh_frame":
                continue
            atom = self.of_section[index] = self.of_section.get(index) or self.host(index) or self.split(index)
            if section.type != NOBITS:
                atom.size += section.size + -section.size % max(section.alignment, 1)
            # A section that is tied to a function, whatever its name, stays only if that function does.
            is_for_a_script = not name.startswith(_USUAL) and not section.flags & LINK_ORDER
            if section.type in _ALWAYS_KEPT_TYPES or section.flags & RETAIN or is_for_a_script:
                self.kept.append(atom.name)

    def host(self, index: int) -> Atom | None:
        """The function whose exception table or jump tables this section holds."""
        section, name = self.elf.sections[index], self.elf.names[index]
        if section.flags & LINK_ORDER:
            return self.of_section.get(section.link)
        for prefix in _SATELLITES:
            if name.startswith(prefix) and not self.defined[index]:
                function = name.removeprefix(prefix)
                return self.symbols.get(function) or self.symbols.get(f"{self.scope}:{function}")
        return None

    def split(self, index: int) -> Atom:
        """The section's atom. Where it holds several functions, each gets an atom that is tied to it."""
        functions: dict[int, list[Symbol]] = defaultdict(list)
        for symbol in self.defined[index]:
            if symbol.type == FUNCTION:
                functions[symbol.value & ~1 if not self.elf.wide else symbol.value].append(symbol)
        if len(functions) < 2:
            return self.new_atom(self.defined[index], index)
        whole = self.new_atom([s for s in self.defined[index] if s.type != FUNCTION], index)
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
        for index, relocations in elf.relocated_sections():
            if elf.names[index] == ".eh_frame":
                self.add_unwind_records(elf.sections[index], sorted(relocations), targets)
                continue
            for offset, symbol, _, _ in relocations:
                if (atom := self.at(index, offset)) and targets[symbol]:
                    atom.references.add(targets[symbol])
            for offset, saved in shortened_calls(elf, index, relocations):
                if atom := self.at(index, offset):
                    atom.size -= saved

    def add_unwind_records(self, frames: Section, relocations: list[Relocation], targets: list[str]) -> None:
        """Charge each record to its function. The few common headers are merged by the linker, and free."""
        offsets = [offset for offset, *_ in relocations]
        start = 0
        while start + 8 <= frames.size:
            length, header = self.elf.unpack("II", frames.offset + start)
            end = start + 4 + length
            inside = relocations[bisect.bisect_left(offsets, start) : bisect.bisect_left(offsets, end)]
            if header and inside:
                symbol = self.elf.symbols[inside[0][1]]
                if atom := self.at(symbol.section, symbol.value + inside[0][3]):
                    atom.size += end - start + _UNWIND_INDEX_BYTES
                    atom.references.update(targets[index] for _, index, _, _ in inside[1:] if targets[index])
            start = end


def read_atoms(data: bytes, scope: str) -> ObjectGraph:
    """`scope` keeps this object's private names apart from those of the others in the program."""
    with reading_elf():
        builder = _Builder(Elf(data), scope)
        builder.add_sections()
        builder.add_references()
    public = [s for s in builder.elf.symbols if s.binding and s.section and s.name in builder.symbols]
    return ObjectGraph(
        scope,
        builder.symbols,
        strong=tuple(s.name for s in public if s.binding == 1),
        visible=tuple(s.name for s in public if not s.hidden),
        kept=tuple(builder.kept),
        loadable=sum(s.size for s in builder.elf.sections if s.flags & ALLOC and s.type != NOBITS),
    )
