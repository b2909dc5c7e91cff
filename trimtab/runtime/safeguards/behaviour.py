"""What the owner of any linked file can observe of it, and a check seldom does. A smaller one must not differ."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from trimtab.runtime.elf import OBJECT, Elf
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.constructors import Names, constructors_of, out_of_order
from trimtab.runtime.safeguards.images import Loss
from trimtab.runtime.sizes.measure import source_name
from trimtab.runtime.unwind_records import unwound_addresses

_DYNAMIC, _TAG_NEEDED = 6, 1
RUN_TIME_LIBRARY = re.compile(
    r"(ld-.*|lib(c|m|mvec|dl|rt|util|pthread|atomic|gcc_s|unwind|stdc\+\+|c\+\+(abi)?))\.so.*"
)
"""Loading one of these does nothing that a program could miss."""


@dataclasses.dataclass(frozen=True)
class Behaviour:
    constructors: Sequence[Names]
    marks: Mapping[str, Sequence[str]]
    """By section, the symbols that must stay though no code needs them, in the order of their addresses."""
    libraries: frozenset[str]
    unwinding: frozenset[str]
    """The functions that an exception can get through."""

    @classmethod
    def of(cls, linked: LinkedFile, marks: Collection[str]) -> Behaviour:
        by_section = defaultdict(list)
        for symbol in sorted(linked.symbols, key=lambda symbol: (symbol.value, symbol.name)):
            if source_name(symbol.name) in marks:
                by_section[linked.elf.names[symbol.section]].append(source_name(symbol.name))
        unwound = unwound_addresses(linked.elf)
        unwinding = frozenset(one.name for start in unwound for one in linked.functions.get(start, ()) if one.size)
        return cls(constructors_of(linked), dict(by_section), frozenset(_libraries(linked.elf)), unwinding)

    def loss_in(self, linked: LinkedFile) -> Loss | None:
        return next(self._losses(linked), None)

    def _losses(self, linked: LinkedFile) -> Iterator[Loss]:
        now = Behaviour.of(linked, {name for names in self.marks.values() for name in names})
        if (moved := out_of_order(self.constructors, now.constructors)) is not None:
            yield Loss("constructors or destructors would not run in the same order", moved)
        before, after = (Counter(n for names in one.marks.values() for n in names) for one in (self, now))
        for name in sorted(before.keys() - after.keys()):
            yield Loss(f"{name}, which is marked as used or placed, would be lost", frozenset({name}))
        for section, names in self.marks.items():
            if _is_a_table(section, linked) and list(now.marks.get(section, ())) != list(names):
                yield Loss(f"the section {section} would change its order", frozenset(names))
        for name in sorted(self.libraries - now.libraries):
            yield Loss(f"{name} would no longer be loaded")
        # lld can give a function the unwind data of another at its address: an empty one, or one that it folded.
        for symbols in linked.functions.values() if now.unwinding else ():
            names_there = {symbol.name for symbol in symbols}
            if len(names_there) > 1 and (lost := names_there & self.unwinding - now.unwinding):
                empty = frozenset(source_name(symbol.name) for symbol in symbols if not symbol.size)
                yield Loss(f"an exception could no longer get through {min(lost)}", empty)


def _is_a_table(section: str, linked: LinkedFile) -> bool:
    """Whether the user named it, and so may walk through it."""
    is_compilers = re.fullmatch(r"\.(text|[st]?(data|bss|rodata)|data\.rel\.ro)", section)
    return not is_compilers and any(s.type == OBJECT and linked.elf.names[s.section] == section for s in linked.symbols)


def _libraries(elf: Elf) -> Iterator[str]:
    for table in (section for section in elf.sections if section.type == _DYNAMIC):
        for tag, value in elf.rows("QQ" if elf.wide else "II", table):
            name = elf.string(elf.sections[table.link], value) if tag == _TAG_NEEDED else None
            if name and not RUN_TIME_LIBRARY.fullmatch(name):
                yield name
