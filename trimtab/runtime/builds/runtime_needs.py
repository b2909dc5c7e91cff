"""What a program can be seen to need of its runtime. A smaller one that lacks any of it is not on offer."""

from __future__ import annotations

import re
from collections.abc import Iterator

from trimtab.runtime.builds.loaded import LinkInputs, Loaded
from trimtab.runtime.builds.survey import Survey
from trimtab.runtime.commands.command import Command
from trimtab.runtime.elf import ALLOC, EXECUTABLE, NOBITS
from trimtab.runtime.safeguards.behaviour import RUN_TIME_LIBRARY
from trimtab.runtime.safeguards.changes import REGISTERS_DESTRUCTORS, VERBOSE_TERMINATE

_CONVERSION = re.compile(
    rb"%%|%(?P<place>\d+\$)?[-+ #0']*[\d*]*(?:\.[\d*]*)?(?P<length>hh|ll|[hlLqjzt])?(?P<kind>[\w\[])"
)
_FLOATS, _INTEGERS = b"aAeEfFgG", b"diouxXn"
_FORMATS_FLOATS = re.compile(r"_ZNK?St.*(_M_insert_float|__convert_from_v).*")
_USES_FORMATS = {"_printf_float": re.compile(r"_s?vfprintf_r"), "_scanf_float": re.compile(r"__ss?vfscanf_r")}
_LACKING_IN_NANO = re.compile(r"_reclaim_reent|_global_impure_ptr|__sf|\w*w(printf|scanf)|iconv\w*|setlocale")
_CATCHES_IN_THE_LIBRARY = re.compile(r"_Zn[wa][jm].*St9nothrow_t")
_ALLOCATING_IN_NANO = re.compile(r"s?rand(om)?|\w*rand48|strtok|(local|gm|asc|c)time|signal|strsignal|w?mb\w+")
_RUNS_DESTRUCTORS = re.compile(r"exit|__cxa_finalize|__call_exitprocs")
_TYPE_OF_THE_LIBRARYS = re.compile(r"_ZTIN?S[a-z].*")
_OF_EXCEPTIONS = re.compile(r"__cxa_(throw|init_primary_exception)|_ZSt17rethrow_exception.*|pthread_(cancel|exit)")


def _conversions(survey: Survey) -> Iterator[re.Match[bytes]]:
    """In all the data of the program's own objects, since a format may reach printf by any way."""
    for elf in (one.native for one in survey.objects if one.native):
        for name, section in zip(elf.names, elf.sections):
            is_data = section.flags & (ALLOC | EXECUTABLE) == ALLOC and section.type != NOBITS
            if is_data and not name.startswith((".ARM.", ".eh_frame", ".gcc_except")):
                yield from (found for found in _CONVERSION.finditer(elf.content(section)) if found["kind"])


def _has_full_newlib(survey: Survey) -> bool:
    return "_impure_ptr" in survey.present and "_printf_common" not in survey.present


def pins_for_formats(survey: Survey) -> list[str]:
    """newlib-nano prints and scans floats only if the linker is told to take that code."""
    wanted = [name for name, user in _USES_FORMATS.items() if any(map(user.fullmatch, survey.present))]
    has_floats = wanted and (
        any(map(_FORMATS_FLOATS.fullmatch, survey.present))
        or any(one["kind"] in _FLOATS for one in _conversions(survey))
    )
    return [f"--undefined={name}" for name in wanted if has_floats]


def against_a_small_library(survey: Survey, inputs: LinkInputs, link: Command) -> Iterator[str]:
    if not _has_full_newlib(survey):
        yield "the program does not have the full newlib"
    has_a_heap = any("malloc" in one.needed for one in survey.objects)
    for one in survey.objects:
        for name in sorted(filter(_LACKING_IN_NANO.fullmatch, one.needed)):
            yield f"{one.name} uses {name}, which is not the same in newlib-nano"
        if any(map(_CATCHES_IN_THE_LIBRARY.fullmatch, one.needed)):
            yield f"{one.name} uses new (std::nothrow), which in newlib-nano ends the program if memory runs out"
        for name in sorted(filter(_ALLOCATING_IN_NANO.fullmatch, one.needed)) if not has_a_heap else ():
            yield f"{one.name} uses {name}, which in newlib-nano needs a heap"
    has_formats = any(name.endswith(("printf_r", "scanf_r")) for name in survey.present)
    for found in _conversions(survey) if has_formats else ():
        length, kind = found["length"] or b"", found["kind"]
        is_long = kind in _INTEGERS and length not in (b"", b"h", b"l")
        if found["place"] or is_long or kind in b"aA" or length + kind in (b"ls", b"lc"):
            yield f"a format has {found[0].decode()}, which newlib-nano lacks"
    yield from against_no_exceptions(survey, inputs, link)  # its C++ library has none


def against_no_exceptions(survey: Survey, inputs: LinkInputs, link: Command) -> Iterator[str]:
    for one in survey.objects:
        catches = one.record.uses_exceptions if one.record else "__cxa_begin_catch" in one.needed
        if catches or any(map(_OF_EXCEPTIONS.fullmatch, one.needed)):
            yield f"{one.name} throws or catches"
    yield from _with_unseen_code(inputs, link)


def against_no_rtti(survey: Survey, inputs: LinkInputs, link: Command) -> Iterator[str]:
    for one in survey.objects:
        if "__dynamic_cast" in one.needed or (one.record.uses_rtti if one.record else _has_type_information(one)):
            yield f"{one.name} asks for the type of an object"
        if any(map(_TYPE_OF_THE_LIBRARYS.fullmatch, one.needed)):
            yield f"{one.name} may derive from a class of the library's, which may ask for the type of its objects"
    yield from _with_unseen_code(inputs, link)


def _has_type_information(one: Loaded) -> bool:
    return any(name.startswith("_ZTI") for name in (*one.needed, *one.offered))


def _with_unseen_code(inputs: LinkInputs, link: Command) -> Iterator[str]:
    if link.last(r"--?shared|-Bshareable"):
        yield "a program that loads this library may need it"
    for library in (path for path in inputs.shared_libraries if not RUN_TIME_LIBRARY.fullmatch(path.name)):
        yield f"{library.name} may need it"


def against_a_quiet_terminate(survey: Survey) -> Iterator[str]:
    yield from _unless_from_a_library(survey, VERBOSE_TERMINATE, "the terminate handler")


def against_no_destructors(survey: Survey) -> Iterator[str]:
    yield from _unless_from_a_library(survey, REGISTERS_DESTRUCTORS, "the registration of destructors")
    called = {*(name for one in survey.objects for name in one.needed), *({"exit"} & survey.present)}
    for name in sorted(filter(_RUNS_DESTRUCTORS.fullmatch, called)):
        yield f"the program can call {name}, which runs them"


def _unless_from_a_library(survey: Survey, symbol: str, what: str) -> Iterator[str]:
    if symbol not in survey.present or any(symbol in one.offered for one in survey.objects):
        yield f"the program does not have {what} of its toolchain"
