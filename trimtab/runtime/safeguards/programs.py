"""The rules that are checked on linked files: their exports, their hardening, and the sections that the user named."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping

from trimtab.runtime.elf import ALLOC, FUNCTION, GLOBAL, OBJECT, Elf, reading_elf

_DYNAMIC, _DYNSYM = 6, 11
_SEGMENT_STACK, _SEGMENT_RELRO, _EXECUTABLE = 0x6474E551, 0x6474E552, 1
_TAG_RPATH, _TAG_BIND_NOW, _TAG_FLAGS, _FLAG_BIND_NOW = 15, 24, 30, 8
_STARTUP_SYMBOLS = ("_init", "_fini", "_IO_stdin_used", "_start")


@dataclasses.dataclass(frozen=True)
class ProgramGuarantees:
    """What a plain program or library has that every smaller version of it must have too."""

    exports: frozenset[str]
    """The strong ones. A weak one is an inline function, which its users have a copy of."""
    properties: frozenset[str]
    sections: Mapping[str, int]
    """The size of each that the user named."""

    @classmethod
    def of(cls, linked: bytes, placed: Collection[str]) -> ProgramGuarantees:
        with reading_elf():
            elf = Elf(linked)
            loaded = {name: s for name, s in zip(elf.names, elf.sections) if s.flags & ALLOC}
            dynamic = (symbol for s in elf.sections if s.type == _DYNSYM for symbol in elf.symbols_in(s))
            exports = frozenset(
                symbol.name
                for symbol in dynamic
                if symbol.section and symbol.binding == GLOBAL and symbol.type in (FUNCTION, OBJECT)
                if symbol.name not in _STARTUP_SYMBOLS
            )
            sections = {name: loaded[name].size for name in placed if name in loaded}
            return cls(exports, frozenset(_properties(elf)), sections)

    def breach_by(self, linked: bytes, *, keeps_exports: bool) -> str | None:
        now = ProgramGuarantees.of(linked, self.sections)
        lost = [f"the export {name}" for name in sorted(self.exports - now.exports)] if keeps_exports else []
        lost += sorted(self.properties - now.properties)
        lost += [
            f"some of the section {name}" for name, size in self.sections.items() if now.sections.get(name, 0) < size
        ]
        return f"it would lose {lost[0]}" if lost else None


def _properties(elf: Elf) -> Iterator[str]:
    offset, step, count = elf.unpack("32xQ14xHH" if elf.wide else "28xI10xHH", 0)
    headers = (elf.unpack("II" if elf.wide else "I20xI", offset + index * step) for index in range(count))
    segments = {header[0]: header[1] for header in headers}
    tables = (section for section in elf.sections if section.type == _DYNAMIC)
    tags = {row[0]: row[1] for table in tables for row in elf.rows("QQ" if elf.wide else "II", table)}
    if _SEGMENT_RELRO in segments:
        yield "its read-only relocations"
    if _SEGMENT_STACK in segments:
        yield "its executable stack" if segments[_SEGMENT_STACK] & _EXECUTABLE else "the protection of its stack"
    if _TAG_BIND_NOW in tags or tags.get(_TAG_FLAGS, 0) & _FLAG_BIND_NOW:
        yield "its immediate binding"
    if _TAG_RPATH in tags:
        yield "its RPATH"
