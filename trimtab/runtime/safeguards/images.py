"""What only the hardware, or a linker script, knows to be needed in an image. A smaller one must still have it."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from trimtab.runtime.elf import FUNCTION, GLOBAL, OBJECT, WEAK, WRITE, Symbol
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.vector_tables import Vector, address_tables
from trimtab.runtime.sizes.measure import source_name

Names = frozenset[str]
_KIND = re.compile(r"\.(text|s?(ro)?data|s?bss)(?=\.)")
_MERGED_BY_CLANG = "..L_MergedGlobals"
_MADE_BY_THE_LINKER = (".ARM.", ".rel", ".got", ".eh_frame", ".glue", ".vfp11", ".v4_bx", ".iplt", ".igot", ".note")


class Caller(Protocol):
    name: str
    calls: dict[int, int]
    constants: set[int]


class Calls(Protocol):
    """What a run reads from the machine code. The launcher has no decoder, and links placed code as it is."""

    @property
    def routines(self) -> Mapping[int, Caller]: ...

    @property
    def vectors(self) -> Sequence[Vector]: ...


class Loss(NamedTuple):
    reason: str
    symbols: Names = frozenset()
    """Keeping their files out of LTO, or as they are, may mend it."""


class _Placed(NamedTuple):
    section: str
    size: int
    pointers: Mapping[int, Names]
    """The functions that data points to, by offset."""
    outward: Names
    """The functions and the sections of constants that code uses outside its own section."""
    is_called: bool
    """From outside its section."""


@dataclasses.dataclass(frozen=True)
class ImageGuarantees:
    vectors: Mapping[str, Names]
    """The handler at each place of a vector table: at an address, or at an offset in a table of some name."""
    entry: Names
    starts_with_entry: bool
    placed: Mapping[str, _Placed]
    variables: Sequence[str]
    """The placed ones that have no namesake, in the order of their addresses."""
    bindings: Mapping[str, int]
    code_sections: Mapping[str, str]
    """Of each global function."""
    sections: Names
    with_own_section: Mapping[str, int]
    """How many symbols of each name have one in the image, as they do if the script does not gather them."""
    gathered: Names
    """The names of the others."""
    kinds_not_gathered: Names
    """Of those sections, as in `.data`."""

    @classmethod
    def of(cls, linked: LinkedFile, graph: Calls | None, placed: Collection[str]) -> ImageGuarantees:
        """`placed` are the symbols that a section attribute or the script puts somewhere."""
        names, outer = linked.elf.names, [symbol for symbol in linked.symbols if symbol.binding]
        lowest = min((linked.elf.sections[index].address for index in linked.allocated), default=None)
        counts = Counter(source_name(symbol.name) for symbol in linked.symbols)
        variables = sorted((s.value, source_name(s.name)) for s in linked.symbols if s.type == OBJECT)
        own, symbols = _own_sections(linked), [s for s in linked.symbols if s.type in (FUNCTION, OBJECT)]
        apart = Counter(source_name(symbol.name) for symbol in symbols if symbol.section in own)
        return cls(
            vectors=dict(_handlers(linked, graph, placed)),
            entry=linked.names_at(linked.entry),
            starts_with_entry=linked.entry == lowest,
            placed={
                source_name(s.name): _placed(s, linked, graph) for s in linked.symbols if source_name(s.name) in placed
            },
            variables=[name for _, name in variables if name in placed and counts[name] == 1],
            bindings={symbol.name: symbol.binding for symbol in outer},
            code_sections={s.name: own.get(s.section, names[s.section]) for s in outer if s.type == FUNCTION},
            sections=frozenset(names[index] for index in linked.allocated if index not in own),
            with_own_section=apart,
            gathered=frozenset(source_name(symbol.name) for symbol in symbols if symbol.section not in own),
            kinds_not_gathered=frozenset(own.values()),
        )

    def loss_in(self, linked: LinkedFile, graph: Calls | None) -> Loss | None:
        now = ImageGuarantees.of(linked, graph, self.placed)
        return next(self._losses(now), None)

    def _losses(self, now: ImageGuarantees) -> Iterator[Loss]:
        if self.vectors and not now.vectors:
            yield Loss("the vector table would be lost or moved")
        for place, handler in self.vectors.items():
            if not _is_the_same(handler, now.vectors.get(place, frozenset())):
                yield Loss(f"the vector at {place} would no longer point to {min(handler)}", handler)
        if (self.entry and self.entry.isdisjoint(now.entry)) or self.starts_with_entry > now.starts_with_entry:
            yield Loss("the entry point would be lost or moved", self.entry)
        for name, placed in self.placed.items():
            if reason := _change(name, placed, now.placed.get(name)):
                yield Loss(reason, frozenset({name}).union(*placed.pointers.values()))
        in_both = set(self.variables).intersection(now.variables)
        pairs = zip(*(filter(in_both.__contains__, one.variables) for one in (self, now)))
        if moved := frozenset(before for before, after in pairs if before != after):
            yield Loss(f"{min(moved)} would change places with other placed data", moved)
        for name, binding in now.bindings.items():
            if (self.bindings.get(name), binding) == (GLOBAL, WEAK) and not name.startswith("_Z"):
                yield Loss(f"a weak {name} would take the place of the strong one", frozenset({name}))
        for name, section in now.code_sections.items():
            if self.code_sections.get(name, section) != section:
                yield Loss(f"{name} would move from {self.code_sections[name]} to {section}", frozenset({name}))
        for section in sorted(now.sections - self.sections):
            if section.count(".") > 1 and not section.startswith(_MADE_BY_THE_LINKER):
                yield Loss(f"the script has no place for the section {section}")
        for kind in sorted(now.kinds_not_gathered - self.kinds_not_gathered):
            yield Loss(f"the script has no place for the sections {kind}.*")
        for name, count in now.with_own_section.items():
            if name in self.gathered and count > self.with_own_section.get(name, 0):
                yield Loss(f"the script would have no place for the section of {name}", frozenset({name}))


def _own_sections(linked: LinkedFile) -> dict[int, str]:
    """The kind of each section that is named after a symbol in it, by its index."""
    names, found = linked.elf.names, {}
    for symbol in linked.symbols:
        kind = _KIND.match(names[symbol.section])
        is_own = names[symbol.section].endswith(f".{symbol.name}") or _MERGED_BY_CLANG in names[symbol.section]
        if kind and is_own and symbol.type in (FUNCTION, OBJECT):
            found[symbol.section] = kind[0]
    return found


def _handlers(linked: LinkedFile, graph: Calls | None, placed: Collection[str]) -> Iterator[tuple[str, Names]]:
    for address, handler in linked.vector_table.items():
        yield f"{address:#x}", linked.names_at(handler)
    for vector in (*(graph.vectors if graph else ()), *address_tables(linked, placed)):
        handlers = _behind_veneer(vector.handler, graph) if graph else [vector.handler]
        if names := frozenset[str]().union(*map(linked.names_at, handlers)):
            yield f"{vector.table}+{vector.offset:#x}", names


def _behind_veneer(start: int, graph: Calls) -> Collection[int]:
    routine = graph.routines.get(start)
    return routine.calls if routine and ("veneer" in routine.name or "Thunk" in routine.name) else [start]


def _is_the_same(function: Names, now: Names) -> bool:
    """LTO may drop a weak alias, and folding adds names."""
    return bool(function & now)


def _change(name: str, placed: _Placed, now: _Placed | None) -> str | None:
    if now is None or now.size < placed.size:
        return f"{name} would be lost from the section {placed.section}"
    if now.section != placed.section:
        return f"{name} would move from {placed.section} to {now.section}"
    for offset, function in placed.pointers.items():
        if not _is_the_same(function, now.pointers.get(offset, frozenset())):
            return f"{name} would no longer point to {min(function)}"
    if outside := now.outward - placed.outward:
        return f"{name} would refer to {min(outside)}, which is outside its section"
    return f"{name} would be copied out of its section" if placed.is_called > now.is_called else None


def _placed(symbol: Symbol, linked: LinkedFile, graph: Calls | None) -> _Placed:
    section, start = linked.elf.names[symbol.section], linked.address_of(symbol)
    if symbol.type == OBJECT:
        return _Placed(section, symbol.size, dict(_pointers(symbol, linked)), frozenset(), is_called=False)
    # Code among all the rest, as start-up code often is, may call whatever it likes.
    if not (graph and start in graph.routines) or section == ".text":
        return _Placed(section, 0, {}, frozenset(), is_called=False)
    callers = (caller for caller, routine in graph.routines.items() if start in routine.calls)
    is_called = any(linked.section_at(caller) != symbol.section for caller in callers)
    return _Placed(section, 0, {}, frozenset(_outward(start, symbol.section, linked, graph)), is_called)


def _pointers(symbol: Symbol, linked: LinkedFile) -> Iterator[tuple[int, Names]]:
    for offset in range(0, symbol.size, linked.word_bytes):
        word = linked.pointer_at(symbol.value + offset)
        if word and (function := linked.function_behind(word)) is not None:
            yield offset, linked.names_at(function)


def _outward(start: int, section: int, linked: LinkedFile, graph: Calls) -> Iterator[str]:
    routine = graph.routines[start]
    for callee in routine.calls:
        for target in _behind_veneer(callee, graph):
            if linked.section_at(target) != section:
                yield source_name(graph.routines[target].name)
    for index in {linked.section_at(constant) for constant in routine.constants} - {section}:
        if index and not linked.elf.sections[index].flags & WRITE:
            yield linked.elf.names[index]
