"""The objects that a plain link loads, in its order, as the linker's own trace tells."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.runtime import bitcode
from trimtab.runtime.builds.archives import is_archive, members
from trimtab.runtime.builds.link_words import as_the_linker_sees, library_file, named_file, values_given
from trimtab.runtime.builds.variants import PartialInput, Record, Variants
from trimtab.runtime.commands.command import Option
from trimtab.runtime.commands.links import values_of
from trimtab.runtime.elf import DYNSYM, FUNCTION, IN_A_GROUP, MAGIC, WEAK, Elf, Symbol, reading_elf
from trimtab.runtime.files import digest
from trimtab.runtime.safeguards.placement import Script, defined_symbols, users_sections

TRACE = ("--trace", "--trace")
"""GNU ld names an archive's members only when it is asked twice."""
_MEMBER = re.compile(r"\((?P<archive>.+)\)(?P<member>[^()]+)|(?P<archive_first>.+)\((?P<member_last>[^()]+)\)")
_RELOCATABLE, _SHARED = 1, 3


def read_native(content: bytes) -> Elf | None:
    """None unless it is an object with machine code."""
    if not content.startswith(MAGIC):
        return None
    with reading_elf():
        elf = Elf(content)
    return elf if elf.unpack("H", 16) == (_RELOCATABLE,) else None


def own_definitions(elf: Elf) -> list[Symbol]:
    """Those that other objects can use, less the inline functions and templates, of which each user has a copy."""
    outer = (symbol for symbol in elf.symbols if symbol.binding and symbol.section)
    return [symbol for symbol in outer if not elf.sections[symbol.section].flags & IN_A_GROUP]


@dataclasses.dataclass(eq=False)
class Loaded:
    place: int
    """Of the option that names it, or its archive."""
    path: Path
    member: str | None
    content: bytes
    record: Record | None
    """None for assembly, and for what the launcher did not compile."""
    native: Elf | None
    """As machine code, even if it is for LTO. None if that cannot be had."""

    @property
    def name(self) -> str:
        return Path(self.member or self.path).name

    @property
    def label(self) -> str:
        return f"{self.path}({self.member})" if self.member else str(self.path)

    @functools.cached_property
    def is_in_own_lto(self) -> bool:
        if self.record:
            return self.record.has_own_lto
        has_lto_sections = self.native is not None and any(name.startswith(".gnu.lto_") for name in self.native.names)
        return has_lto_sections or self.content.startswith(bitcode.MAGIC)

    @functools.cached_property
    def defined(self) -> list[Symbol]:
        return defined_symbols(self.native) if self.native else []

    @functools.cached_property
    def offered(self) -> frozenset[str]:
        return frozenset(symbol.name for symbol in self.defined if symbol.binding)

    @property
    def inline_functions(self) -> set[str]:
        """Templates too. Other files may have a copy of each, and a link takes only one."""
        own = set(own_definitions(self.native)) if self.native else set()
        return {s.name for s in self.defined if (s.type, s.binding) == (FUNCTION, WEAK) and s not in own}

    @functools.cached_property
    def needed(self) -> frozenset[str]:
        symbols = self.native.symbols if self.native else ()
        return frozenset(symbol.name for symbol in symbols if symbol.binding and not symbol.section)


def symbols_of_library(path: Path) -> set[str]:
    """Those that a shared library defines."""
    with reading_elf():
        elf = Elf(path.read_bytes())
        tables = (table for table in elf.sections if table.type == DYNSYM)
        return {symbol.name for table in tables for symbol in elf.symbols_in(table) if symbol.section}


class Archive(NamedTuple):
    path: Path
    places: Sequence[int]
    """Of the options that name it."""
    content: bytes
    members: Sequence[tuple[str, bytes]]


class LinkInputs:
    """Only what the command names by its path, or finds in its own -L folders. The rest is the toolchain's."""

    def __init__(self, options: Sequence[Option], trace: str, variants: Variants, script: Script) -> None:
        self.variants, self._places, self._script = variants, _places_of_files(options), script
        self._wrapped = frozenset(values_given(options, "wrap"))
        self.partial_links: dict[str, Sequence[PartialInput]] = {}
        """By their digests, those that are taken apart."""
        self.archives = dict(self._read_archives())
        self.objects: list[Loaded] = []
        self.shared_libraries: list[Path] = []
        self.in_doubt: set[Path] = set()
        """The archives of which the trace does not tell which of several members of one name were loaded."""
        self._loads = defaultdict[tuple[Path, str], int](int)
        thin = {
            (archive.path.parent / name).resolve(): (real, name)
            for real, archive in self.archives.items()
            for name, _ in archive.members
            if archive.content.startswith(b"!<thin>")
        }
        self.files = [path for path, _ in self._places.values()]
        """Those that the command names, and the members of its thin archives."""
        self.files += [self.archives[real].path.parent / name for real, name in thin.values()]
        seen = set[Path]()
        for line in trace.splitlines():
            name = line.removeprefix("trace: ")
            found = None if os.path.exists(name) else _MEMBER.fullmatch(name)  # noqa: PTH110 - a line may be no path
            real = Path(os.path.realpath((found["archive"] or found["archive_first"]) if found else name))
            if found and real in self.archives:
                member = found["member"] or found["member_last"]
                self._load_member(*thin.get(Path(os.path.realpath(member)), (real, member)))
            elif real in thin and real not in self._places:
                self._load_member(*thin[real])
            elif not (found or real in seen or real in self.archives) and os.path.isfile(real):  # noqa: PTH113
                seen.add(real)
                self._load_file(real, name)
        for (real, name), count in self._loads.items():
            if count != len(self._namesakes.get((real, name), ())):
                self.in_doubt.add(self.archives[real].path)

    def _read_archives(self) -> Iterator[tuple[Path, Archive]]:
        for real, (path, places) in self._places.items():
            if is_archive(_start_of(real)):
                content = real.read_bytes()
                yield real, Archive(path, places, content, list(members(path, content)))

    @functools.cached_property
    def _namesakes(self) -> Mapping[tuple[Path, str], list[bytes]]:
        found = defaultdict(list)
        for real, archive in self.archives.items():
            for name, content in archive.members:
                found[real, name].append(content)
        return found

    def _load_member(self, real: Path, name: str) -> None:
        archive, namesakes, nth = self.archives[real], self._namesakes.get((real, name), ()), self._loads[real, name]
        self._loads[real, name] += 1
        if nth < len(namesakes):
            self.objects += self._taken_apart(self._loaded(archive.places[0], archive.path, name, namesakes[nth]))

    def _load_file(self, real: Path, name: str) -> None:
        start = _start_of(real)
        if start.startswith(MAGIC) and _SHARED in start[16:]:
            self.shared_libraries.append(real)
            self.files += [] if name.startswith(("/usr/", "/lib")) else [Path(name)]
        elif real in self._places and start.startswith((MAGIC, bitcode.MAGIC)):
            path, places = self._places[real]
            self.objects += self._taken_apart(self._loaded(places[0], path, None, real.read_bytes()))

    def _taken_apart(self, whole: Loaded) -> list[Loaded]:
        """A partial link's objects, under its name. The calls between them were never wrapped, and now would be."""
        parts = () if whole.record else self.variants.parts_of(whole.content)
        is_placed = self._script.names_file(whole.path, whole.member and Path(whole.member).name)
        if not parts or is_placed or not self._wrapped.isdisjoint(whole.offered) or self._has_sorted_a_table(whole):
            return [whole]
        self.partial_links[digest(whole.content)] = parts
        loaded = (
            self._loaded(whole.place, whole.path, whole.member, self.variants.read(one.name), one) for one in parts
        )
        return [inner for one in loaded for inner in self._taken_apart(one)]

    def _has_sorted_a_table(self, whole: Loaded) -> bool:
        """A partial link gathers sections by their names, where the script would take them object by object."""
        names = {whole.native.names[index] for index, _ in users_sections(whole.native)} if whole.native else set()
        tables = [table for name in names for table in self._script.tables_of(name)]
        return len(set(tables)) < len(tables)

    def _loaded(
        self, place: int, path: Path, member: str | None, content: bytes, part: PartialInput | None = None
    ) -> Loaded:
        record = self.variants.record_of(
            content, Path(part.path) if part else path, is_member=bool(member and not part)
        )
        if record and record.has_own_lto:
            native = read_native(self.variants.read(record.native)) if record.native else None
        else:
            native = read_native(content)
        return Loaded(place, path, member, content, record, native)


def _start_of(path: Path) -> bytes:
    """As far as an ELF file's type."""
    with path.open("rb") as file:
        return file.read(18)


def _places_of_files(options: Sequence[Option]) -> dict[Path, tuple[Path, list[int]]]:
    """By real path: how the command first spells it, and which of the options name it."""
    folders = list(values_of(list(map(as_the_linker_sees, options)), "-L"))
    found: dict[Path, tuple[Path, list[int]]] = {}
    for place, option in enumerate(options):
        library, file = library_file(option), named_file(option)
        paths = [Path(folder, library) for folder in folders] if library else [Path(file)] if file else []
        if path := next((path for path in paths if os.path.isfile(path)), None):  # noqa: PTH113
            found.setdefault(path.resolve(), (path, []))[1].append(place)
    return found
