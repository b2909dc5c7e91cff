"""What is placed or marked keeps its whole file as it is, unless an image can be held to each such symbol by itself.

A symbol that is held stays in the image by a pin or by the build's own script, and the comparison finds it by name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from trimtab.runtime.builds.loaded import Loaded
from trimtab.runtime.commands.command import SIZE_LEVELS
from trimtab.runtime.elf import EXECUTABLE, FUNCTION, OBJECT, WEAK, WRITE, Elf, Symbol
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.kept import BEHAVIOUR, NO_ADVICE, NO_FLAGS, PLACEMENT, Kept
from trimtab.runtime.safeguards.placed_code import is_variable_in_ram
from trimtab.runtime.safeguards.placement import Script, users_sections
from trimtab.runtime.sizes.measure import source_name


class HeldSymbols:
    def __init__(
        self, objects: Sequence[Loaded], plain: LinkedFile, script: Script | None, *, build_collects: bool
    ) -> None:
        """Only an image has a `script`."""
        self._script, self._build_collects, self._word_bytes = script, build_collects, plain.word_bytes
        self._in_the_image = Counter(source_name(symbol.name) for symbol in plain.symbols)
        self._plain, self._linked_symbols = plain, {source_name(symbol.name): symbol for symbol in plain.symbols}
        sections_of_code = Counter(symbols[0].section for symbols in plain.functions.values())
        self._usual_section = max(sections_of_code, key=sections_of_code.__getitem__, default=0)
        self._needed = {name for one in objects for name in one.needed}
        self._unordered = set(self._tables_that_cannot_be_compared(objects, script)) if script else set()
        self.by_object: dict[Loaded, list[Symbol]] = {}
        """Of each object that has any and is not kept for others."""
        self.functions: dict[str, Loaded] = {}
        """The placed ones that may be held, each with its object."""
        self.reasons: dict[Loaded, list[Kept]] = {}
        for one in objects:
            if one.record and one.native:
                self._judge(one, one.native)

    def _tables_that_cannot_be_compared(self, objects: Sequence[Loaded], script: Script) -> Iterator[str]:
        """The order of a table shows only if each of its entries is a variable with a name of its own."""
        for elf in filter(None, (one.native for one in objects)):
            for index, symbols in users_sections(elf):
                is_named = all(symbol.type == OBJECT and self._is_unique(symbol) for symbol in symbols)
                if not symbols or (self._live(symbols) and not is_named):
                    yield from script.tables_of(elf.names[index])

    def _judge(self, one: Loaded, elf: Elf) -> None:
        assert one.record
        may_narrow = self._script is not None and not one.is_in_own_lto
        placed = list(users_sections(elf))
        marked = [symbol for symbol in one.defined if source_name(symbol.name) in (one.record.marked or ())]
        if not (placed or marked):
            return
        in_use = set(
            _sections_in_use(elf, {index for index, _ in placed if not elf.sections[index].flags & EXECUTABLE})
        )
        reasons, held = list[Kept](), list[Symbol]()
        for index, symbols in placed:
            live = self._live(symbols) if may_narrow else symbols
            where = (
                f"it places {(live or symbols)[0].name if symbols else 'something'} in the section {elf.names[index]}"
            )
            if symbols and not live:
                continue
            if elf.sections[index].flags & EXECUTABLE:
                if may_narrow and one.record.pins_its_placed_code and self._holds_code(elf, index, live):
                    held += live
                    self.functions |= {source_name(symbol.name): one for symbol in live}
                else:
                    reasons.append(Kept(NO_ADVICE, PLACEMENT, where))
            elif may_narrow and live and all(self._holds_placed(one, elf, symbol, in_use) for symbol in live):
                held += live
            else:
                reasons.append(Kept(NO_FLAGS, PLACEMENT, where))
        for symbol in self._live(marked) if may_narrow else marked:
            is_written = _is_variable(elf, symbol) and ".rel.ro" not in elf.names[symbol.section]
            is_constant = symbol.type != FUNCTION and not is_written
            if may_narrow and self._can_be_found(symbol) and not (is_constant and self._is_used(symbol, in_use)):
                held.append(symbol)
            else:
                reasons.append(Kept(NO_FLAGS, BEHAVIOUR, f"it marks {symbol.name} as used or retained"))
        self.reasons[one] = reasons
        self.by_object |= {one: held} if held and not reasons else {}

    def _live(self, symbols: Sequence[Symbol]) -> list[Symbol]:
        """What the build's own link drops, no smaller image will need."""
        return [symbol for symbol in symbols if self._in_the_image[source_name(symbol.name)]]

    def _is_unique(self, symbol: Symbol) -> bool:
        return self._in_the_image[source_name(symbol.name)] == 1

    def _can_be_found(self, symbol: Symbol) -> bool:
        """A static symbol takes no pin, so it must be one that the build's own collection leaves."""
        return self._is_unique(symbol) and symbol.binding != WEAK and bool(symbol.binding or self._build_collects)

    def _is_used(self, symbol: Symbol, sections_in_use: set[int]) -> bool:
        return symbol.section in sections_in_use or symbol.name in self._needed

    def _holds_code(self, elf: Elf, index: int, symbols: Sequence[Symbol]) -> bool:
        """Code that also uses flash may do so only at moments when that is readable, which other code would shift."""
        if not symbols or not all(s.type == FUNCTION and s.binding != WEAK and self._is_unique(s) for s in symbols):
            return False
        section = self._linked_symbols[source_name(symbols[0].name)].section

        def is_within_reach(target: Symbol) -> bool:
            if target.section and (target.section == index or _is_variable(elf, target)):
                return True
            if (linked := self._linked_symbols.get(source_name(target.name))) is None:
                return not target.section
            return linked.section == section or is_variable_in_ram(self._plain.elf, linked)

        relocations = dict(elf.relocated_sections()).get(index, ())
        targets = (elf.symbols[number] for _, number, _, _ in relocations)
        return section != self._usual_section and all(map(is_within_reach, targets))

    def _holds_placed(self, one: Loaded, elf: Elf, symbol: Symbol, sections_in_use: set[int]) -> bool:
        """A compiler must not fold what is patched after the link, or drop a store that outlives a reset."""
        assert one.record and self._script
        section = elf.sections[symbol.section]
        if self._is_used(symbol, sections_in_use) or self._unordered & self._script.tables_of(
            elf.names[symbol.section]
        ):
            return False
        # A level for speed aligns some variables more than their types ask, and one for size would close the gaps.
        has_no_gap = section.alignment <= self._word_bytes and symbol.size % max(section.alignment, 1) == 0
        keeps_its_place = has_no_gap or one.record.optimisation.partition(" ")[0] in SIZE_LEVELS
        return keeps_its_place and self._can_be_found(symbol)


def _is_variable(elf: Elf, symbol: Symbol) -> bool:
    return symbol.type != FUNCTION and bool(elf.sections[symbol.section].flags & WRITE)


def _sections_in_use(elf: Elf, placed_data: set[int]) -> Iterator[int]:
    """Those to which anything refers but the placed data. Where code uses some of that, its file is kept."""
    for index, relocations in elf.relocated_sections():
        if index not in placed_data:
            yield from (elf.symbols[number].section for _, number, _, _ in relocations)
