"""What the objects of a link show only when they are seen together, and beside the plain program."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from trimtab.runtime.builds import symbol_hazards
from trimtab.runtime.builds.held_symbols import HeldSymbols
from trimtab.runtime.builds.loaded import Archive, LinkInputs, Loaded
from trimtab.runtime.builds.source_study import UNREADABLE
from trimtab.runtime.builds.symbol_hazards import Finding
from trimtab.runtime.elf import FUNCTION, OBJECT, WEAK, Symbol
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards import timing
from trimtab.runtime.safeguards.constructors import constructors_of, has_constructors, table_name
from trimtab.runtime.safeguards.kept import (
    BEHAVIOUR,
    NO_ADVICE,
    NO_FLAGS,
    OUT_OF_LTO,
    OWN_OPTIONS,
    PLACEMENT,
    Kept,
)
from trimtab.runtime.safeguards.own_options import singled_out, usual_optimisation, usual_target
from trimtab.runtime.safeguards.placement import Script, users_sections
from trimtab.runtime.safeguards.sources import PIN_OF_THE_LEVEL, reasons_in_path
from trimtab.runtime.sizes.measure import source_name

_HOOK = re.compile(r"_(?!Z).*|mem(cpy|move|set|cmp)|strlen|abort|exit|(m|c|re)alloc|free|puts|putchar|std(in|out|err)")
"""What libraries, or code that the compiler makes late, may call. LTO cannot see those calls."""


class Survey:
    def __init__(
        self,
        inputs: LinkInputs,
        plain: LinkedFile,
        script: Script,
        wrapped: Collection[str],
        keep: Sequence[str],
        link_level: str | None,
        held: HeldSymbols,
        *,
        is_image: bool,
    ) -> None:
        objects = inputs.objects
        self.objects, self.plain, self.script, self.wrapped = objects, plain, script, wrapped
        self._compiled = {one: one.record for one in objects if one.record}
        self.usual_target = usual_target(record.target for record in self._compiled.values())
        self.present = {source_name(symbol.name) for symbol in plain.symbols}
        """The names in the plain program."""
        self._definers = defaultdict[str, list[Loaded]](list)
        for one in objects:
            for name in {named(symbol.name) for symbol in one.defined for named in (source_name, table_name)}:
                self._definers[name].append(one)

        self.held = held.by_object
        self.reasons = {one: [*held.reasons.get(one, ()), *record.reasons] for one, record in self._compiled.items()}
        """For keeping each object, whatever flags it has."""
        for one, record in self._compiled.items():
            self.reasons[one] += reasons_in_path(record.source, keep)
        findings = (
            self._below_constant_time_code(),
            self._placed_by_the_script(),
            self._not_as_the_others(link_level),
            symbol_hazards.wrapping(objects, wrapped, plain),
            symbol_hazards.allocating(objects, inputs.shared_libraries),
            symbol_hazards.overridden(objects, plain),
            symbol_hazards.preemptible(objects, plain),
            symbol_hazards.sharing_code_across_targets(objects, self.usual_target, inputs.variants),
            symbol_hazards.starting_up(objects, plain) if is_image else (),
            self._agreeing_by_the_level(),
            self._with_unseen_constructors(),
            self._named_in_assembly(),  # it looks at what the others have found
        )
        for one, kept in (finding for found in findings for finding in found):
            self.reasons.setdefault(one, []).append(kept)

    def definers(self, names: Collection[str]) -> list[Loaded]:
        """A constructor of C++'s is named after its file, or after one of the file's symbols."""
        stems = {name.partition("_I_")[2] for name in names if name.startswith("_GLOBAL_")}
        found = [one for name in sorted({*names, *stems}) for one in self._definers.get(name, ())]
        found += [one for one, record in self._compiled.items() if Path(record.source).name in stems]
        return list(dict.fromkeys(found))

    def is_named_by_script(self, one: Loaded) -> bool:
        return self.script.names_file(one.path, one.member and Path(one.member).name)

    def placed_symbols(self, one: Loaded) -> list[Symbol]:
        """Less the inline functions, which other files may define as well."""
        if one.native is None:
            return []
        by_script = one.defined if self.is_named_by_script(one) else self.script.placed_by_section(one.native)
        placed = [*by_script, *(symbol for _, symbols in users_sections(one.native) for symbol in symbols)]
        return [symbol for symbol in placed if not (symbol.binding == WEAK and symbol.name.startswith("_Z"))]

    def marks(self) -> set[str]:
        """What must stay in the program though no code needs it. A build's own LTO may inline a file's functions."""
        names = set()
        for one, record in self._compiled.items():
            in_sections = (s for _, symbols in (users_sections(one.native) if one.native else ()) for s in symbols)
            kinds = (OBJECT,) if record.has_own_lto else (OBJECT, FUNCTION)
            marked = (s for s in one.defined if record.marked is None or source_name(s.name) in record.marked)
            symbols = (*in_sections, *(marked if record.has_marks else ()))
            names |= {source_name(s.name) for s in symbols if s.binding != WEAK and s.type in kinds}
        return names & self.present

    def roots(self) -> set[str]:
        """The placed and the marked symbols that the linker can be told are needed."""
        placed = {symbol.name for one in self.objects for symbol in self.placed_symbols(one) if symbol.binding}
        return placed & self.present | self.held_names()

    def held_names(self) -> set[str]:
        return {symbol.name for symbols in self.held.values() for symbol in symbols if symbol.binding}

    def hooks(self) -> set[str]:
        return {name for one in self._compiled for name in one.offered if _HOOK.fullmatch(name)} & self.present

    def _below_constant_time_code(self) -> Iterator[Finding]:
        """A folder takes those below it along, unless it holds the whole program."""
        folders = {one: Path(record.source).parent for one, record in self._compiled.items()}
        distinct = set(folders.values())
        for folder in (folder for folder in distinct if timing.witness_in(folder)):
            if not all(other.is_relative_to(folder) for other in distinct):
                for one in (one for one, own in folders.items() if folder in own.parents):
                    yield from ((one, kept) for kept in timing.kept_for_its_folder("", folder))

    def _placed_by_the_script(self) -> Iterator[Finding]:
        for one in self._compiled:
            if self.is_named_by_script(one):
                yield one, Kept(NO_ADVICE, PLACEMENT, "the linker script places it by name")
            elif one.native and (placed := self.script.placed_by_section(one.native)):
                extent = NO_ADVICE if any(symbol.type == FUNCTION for symbol in placed) else NO_FLAGS
                yield one, Kept(extent, PLACEMENT, f"the linker script places {placed[0].name} by name")

    def _not_as_the_others(self, link_level: str | None) -> Iterator[Finding]:
        usual = usual_optimisation((record.optimisation for record in self._compiled.values()), link_level)
        for one, record in self._compiled.items():
            if reason := singled_out(record.optimisation, usual):
                yield one, Kept(NO_ADVICE, OWN_OPTIONS, reason)
            if record.target != self.usual_target:
                yield (
                    one,
                    Kept(NO_ADVICE, OWN_OPTIONS, f"the build singles it out for {record.target or 'any processor'}"),
                )
            if record.is_of_another_build:
                yield one, Kept(NO_ADVICE, OWN_OPTIONS, "its compiler or its options are not those of the result")
            lost = [option for option in record.not_carried if list(option) not in self.options_for_lto]
            lacking = [option for option in self.options_for_lto if option not in map(list, record.not_carried)]
            if lost:
                yield one, Kept(OUT_OF_LTO, OWN_OPTIONS, f"LTO would lose its own {' '.join(lost[0])}")
            elif lacking:
                yield one, Kept(OUT_OF_LTO, OWN_OPTIONS, f"LTO would give it the other files' {' '.join(lacking[0])}")
        for one in self.objects:
            if one.is_in_own_lto and not one.record:
                yield one, UNREADABLE

    @functools.cached_property
    def options_for_lto(self) -> list[list[str]]:
        """Those that most compiles have, that their objects would lose, and that a link can be given in their place."""
        records = self._compiled.values()
        counts = Counter(tuple(sorted(set(map(tuple, record.not_carried)))) for record in records)
        commonest = min(counts, key=lambda options: (-counts[options], len(options), options), default=())
        in_order = next((r.not_carried for r in records if set(map(tuple, r.not_carried)) == set(commonest)), ())
        takes_all = all(record.toolchain.lto_is_the_drivers for record in records)
        return [list(option) for option in in_order if takes_all or option[0].startswith("-mllvm")]

    def _agreeing_by_the_level(self) -> Iterator[Finding]:
        """Two files that each spell out a type under such a macro agree only while they see the same."""
        reading = [one for one, record in self._compiled.items() if record.reads_otherwise_for_size]
        has_pinned = any(PIN_OF_THE_LEVEL in record.pins for record in self._compiled.values())
        for one in reading if len(reading) > 1 or has_pinned else ():
            yield one, Kept(NO_FLAGS, BEHAVIOUR, "it tests a macro of the level, and so does another file")

    def _named_in_assembly(self) -> Iterator[Finding]:
        """The linker itself tells LTO what is needed by an object that stays outside."""
        for user, record in self._compiled.items():
            stays_out = not user.is_in_own_lto and any(kept.cause == BEHAVIOUR for kept in self.reasons[user])
            for name in record.names_in_assembly:
                for one in self._definers.get(name, ()):
                    if one.record and (one is user or (name in one.offered and not stays_out)):
                        extent = OUT_OF_LTO if name in one.offered else NO_FLAGS
                        yield one, Kept(extent, BEHAVIOUR, f"assembly names {name}, which LTO cannot see")

    @functools.cached_property
    def constructors(self) -> dict[Loaded, set[str]]:
        """Of each object that has any, the names that the plain program's tables have."""
        in_tables = frozenset[str]().union(*constructors_of(self.plain))
        having = (one for one in self.objects if one.native and has_constructors(one.native))
        return {one: {table_name(symbol.name) for symbol in one.defined} & in_tables for one in having}

    def _with_unseen_constructors(self) -> Iterator[Finding]:
        for one, names in self.constructors.items():
            if one.record and not names:
                yield one, Kept(OUT_OF_LTO, BEHAVIOUR, "the order of its constructors cannot be read from the program")

    def taken_early(self, archives: Iterable[Archive]) -> list[Loaded]:
        """GNU ld hands an archive's first member to LTO when it opens the archive, and not when it comes to load it.

        These are such members with constructors whose place no comparison would see change.
        """
        counts = Counter(name for names in self.constructors.values() for name in names)
        first_members = {(archive.path, archive.members[0][0]) for archive in archives if archive.members}
        return [
            one
            for one, names in self.constructors.items()
            if one.is_in_own_lto and (one.path, one.member) in first_members
            if not names or any(counts[name] > 1 for name in names)
        ]

    def with_namesake_constructors(self, in_lto: Collection[Loaded]) -> Iterator[Finding]:
        """No comparison sees two of one name change places. Clang's LTO keeps the order of those that it has."""
        owners = defaultdict(list)
        for one, names in self.constructors.items():
            for name in names:
                owners[name].append(one)
        for name, sharing in owners.items():
            is_ordered = all(
                one in in_lto and one.record and one.record.toolchain.lto_orders_constructors for one in sharing
            )
            for one in sharing if len(sharing) > 1 and not is_ordered else ():
                if one in in_lto:
                    yield one, Kept(OUT_OF_LTO, BEHAVIOUR, f"other files have a constructor named {name} too")
