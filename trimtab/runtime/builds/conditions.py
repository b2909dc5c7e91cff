"""Read from a link whether the conditions in the table of changes hold for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from trimtab.runtime.builds import runtime_needs
from trimtab.runtime.builds.archives import indexed_symbols
from trimtab.runtime.builds.link_words import collects_sections
from trimtab.runtime.builds.loaded import LinkInputs, Loaded, own_definitions, symbols_of_library
from trimtab.runtime.builds.survey import Survey
from trimtab.runtime.commands.command import Command, Option
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.elf import AARCH64, ARM, MIPS, X86
from trimtab.runtime.probe import Compiler
from trimtab.runtime.safeguards.behaviour import RUN_TIME_LIBRARY
from trimtab.runtime.safeguards.changes import Condition

_SIZED_DELETE = re.compile(r"_Zd[la]Pv[jm].*")
_FIRST_LLD_TO_FOLD_AARCH64_RIGHTLY = 22


def unmet_conditions(
    survey: Survey, inputs: LinkInputs, link: Command, options: Sequence[Option], driver: Compiler
) -> dict[str, str]:
    """Each with the first reason that it does not hold."""
    reasons = {
        Condition.LLD: _against_lld(survey, inputs),
        Condition.COLLECTION: _against_collection(survey, options),
        Condition.FOLDING: _against_folding(survey.plain.elf.machine, driver),
        Condition.UNSIZED_DELETE: _against_unsized_delete(survey, inputs, link),
        Condition.NO_HARDENED_CALLS: _hardening(survey, link),
        Condition.SMALL_LIBRARY: runtime_needs.against_a_small_library(survey, inputs, link),
        Condition.NO_EXCEPTIONS: runtime_needs.against_no_exceptions(survey, inputs, link),
        Condition.NO_RTTI: runtime_needs.against_no_rtti(survey, inputs, link),
        Condition.QUIET_TERMINATE: runtime_needs.against_a_quiet_terminate(survey),
        Condition.NO_DESTRUCTORS: runtime_needs.against_no_destructors(survey),
    }
    return {condition.value: reason for condition, found in reasons.items() if (reason := next(found, None))}


def _against_lld(survey: Survey, inputs: LinkInputs) -> Iterator[str]:
    for name in survey.wrapped:
        definers = [one for one in survey.objects if name in one.offered]
        if any(_refers_to_its_own(one, name) for one in definers) or (name in survey.present and not definers):
            yield f"lld would also wrap the calls of {name} in the file that defines it"
    for one in survey.objects:
        if one.native and any(name.startswith((".ctors", ".dtors")) for name in one.native.names):
            yield f"lld would not run the constructors of {one.name}, which are in .ctors"
    for one in survey.taken_early(inputs.archives.values()):
        yield f"lld would run the constructors of {one.name} at another point of the build's own LTO"
    for archive in inputs.archives.values():
        own = [one for one in survey.objects if one.path == archive.path]
        if not any(one.record for one in own):  # the build's own archives are linked member by member
            unused = indexed_symbols(archive.content).difference(*(one.offered for one in own))
            for later in (one for one in survey.objects if one.member and one.native and one.place > archive.places[0]):
                assert later.native
                if rivals := unused.intersection(symbol.name for symbol in own_definitions(later.native)):
                    yield f"lld would take {min(rivals)} from {archive.path.name}, and not from {later.path.name}"


def _refers_to_its_own(one: Loaded, name: str) -> bool:
    if one.native is None:
        return True
    elf = one.native
    return any(elf.symbols[row[1]].name == name for _, relocations in elf.relocated_sections() for row in relocations)


def _against_collection(survey: Survey, options: Sequence[Option]) -> Iterator[str]:
    """No section of an LTO object can be marked as one that must stay."""
    if not collects_sections(options):
        for one in survey.objects:
            if one.record and one.record.has_own_lto and one.record.has_marks:
                yield f"{one.name} marks something as used, which would be collected from the build's own LTO"


def _against_folding(machine: int, driver: Compiler) -> Iterator[str]:
    if machine in (ARM, X86, MIPS):
        yield "on this processor, lld folds functions that use different strings or catch different exceptions"
    version = re.search(r"(?:clang version|LLD) (\d+)", driver.version)
    if machine == AARCH64 and not (version and int(version[1]) >= _FIRST_LLD_TO_FOLD_AARCH64_RIGHTLY):
        yield f"on AArch64, an lld before {_FIRST_LLD_TO_FOLD_AARCH64_RIGHTLY} folds outlined code wrongly"


def _against_unsized_delete(survey: Survey, inputs: LinkInputs, link: Command) -> Iterator[str]:
    if link.last(r"--?shared|-Bshareable"):
        yield "a program that loads this library may have its own sized operator delete"
    for one in survey.objects:
        if any(map(_SIZED_DELETE.fullmatch, one.offered)):
            yield f"{one.name} has its own sized operator delete"
    for library in (path for path in inputs.shared_libraries if not RUN_TIME_LIBRARY.fullmatch(path.name)):
        if any(map(_SIZED_DELETE.fullmatch, symbols_of_library(library))):
            yield f"{library.name} has its own sized operator delete"


def _hardening(survey: Survey, link: Command) -> Iterator[str]:
    if link.having(Trait.HARDENS) or any(one.record and one.record.is_hardened for one in survey.objects):
        yield "shared code would lack the hardening of calls and returns that the build asks for"
