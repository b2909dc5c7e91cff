"""The files that are kept since other flags, or LTO, could change which definition one of their symbols stands for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from trimtab.runtime.builds.loaded import Loaded, own_definitions, symbols_of_library
from trimtab.runtime.builds.variants import Record, Variants
from trimtab.runtime.elf import FUNCTION, GLOBAL, WEAK
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards import printing
from trimtab.runtime.safeguards.behaviour import RUN_TIME_LIBRARY
from trimtab.runtime.safeguards.kept import ALLOCATION, BEHAVIOUR, NO_ADVICE, NO_FLAGS, OUT_OF_LTO, Kept
from trimtab.runtime.safeguards.library_functions import interchangeable_with

Finding = tuple[Loaded, Kept]
_NEW, _MALLOC = re.compile(r"_Zn[wa][jm].*"), re.compile(r"(m|c|re|aligned_)alloc|strn?dup")
_HELPER = re.compile(
    r"__aeabi_(u?[il]div(mod)?|lmul|l[al]s[lr]|u?lcmp|mem\w+)"
    r"|__(u?(div|mod|divmod)|mul|ash[lr]|lshr|c[lt]z|popcount|ffs|parity|bswap)[sdt]i[234]"
)
"""Those for integers. A wrapper for floating point may round otherwise than the compiler does when it folds a call."""
_REPLACES_NEW = re.compile(r"_Z(n[wa][jm]|d[la]Pv).*")
_RUN_TIME_ARCHIVE = re.compile(r"lib(c|g|m|nosys|stdc\+\+|supc\+\+|c\+\+(abi)?)([-_].*)?\.a")


def wrapping(objects: Sequence[Loaded], wrapped: Collection[str], plain: LinkedFile) -> Iterator[Finding]:
    """The linker wraps the calls that it sees as undefined symbols. Other flags would change which those are.

    No source calls the compiler's helpers, such as its division, so only their wrappers must not come to call one.
    If the plain program has no function of a family, only dead code calls them.
    """
    present = {symbol.name.partition("@")[0] for symbol in plain.elf.symbols}
    for name in wrapped:
        is_the_builds_own = any(one.record and name in one.offered for one in objects)
        related = interchangeable_with(name) or (set() if is_the_builds_own else {name})
        if not any(callee in present or f"__wrap_{callee}" in present for callee in related):
            related = set()
        for one, record in ((one, one.record) for one in objects if one.record):
            if name in one.offered:
                yield one, Kept(NO_ADVICE, BEHAVIOUR, f"it defines {name}, which the link wraps")
            elif _HELPER.fullmatch(name) and not is_the_builds_own:
                if f"__wrap_{name}" in one.offered:
                    yield one, Kept(NO_ADVICE, BEHAVIOUR, f"it wraps {name}, which compilers call by themselves")
            elif related & _changeable_calls(one, record):
                yield (
                    one,
                    Kept(NO_ADVICE, BEHAVIOUR, f"a compiler may add or drop its calls of {name}, which are wrapped"),
                )
            elif f"__wrap_{name}" in one.offered or f"__real_{name}" in one.needed:
                yield one, Kept(OUT_OF_LTO, BEHAVIOUR, f"it wraps {name}")


def _changeable_calls(one: Loaded, record: Record) -> set[str]:
    return {*one.needed, *record.library_calls}.difference(printing.SETTLED if record.has_settled_printing else ())


def allocating(objects: Sequence[Loaded], shared_libraries: Sequence[Path]) -> Iterator[Finding]:
    """What the launcher did not compile may have any allocator, unless it is the language's own library."""
    offered = {
        name
        for path in shared_libraries
        if not RUN_TIME_LIBRARY.fullmatch(path.name)
        for name in symbols_of_library(path)
    }
    for one in objects:
        if one.record.has_own_allocator if one.record else not _RUN_TIME_ARCHIVE.fullmatch(one.path.name):
            offered |= one.offered
    has_malloc = any(map(_MALLOC.fullmatch, offered))
    if has_malloc or any(map(_REPLACES_NEW.fullmatch, offered)):
        for one in (one for one in objects if one.record):
            names = one.needed | one.offered
            if any(map(_NEW.fullmatch, names)) or (has_malloc and any(map(_MALLOC.fullmatch, names))):
                yield one, Kept(NO_ADVICE, ALLOCATION, "it uses allocation functions that the program replaces")


def overridden(objects: Sequence[Loaded], plain: LinkedFile) -> Iterator[Finding]:
    """LTO may prefer its own definition to that of an object outside it. GCC's does so even with a weak one."""
    definitions = {one: own_definitions(one.native) for one in objects if one.native}
    counts = Counter(symbol.name for symbols in definitions.values() for symbol in symbols)
    strong_counts = Counter(s.name for symbols in definitions.values() for s in symbols if s.binding == GLOBAL)
    in_own_lto = (symbol for one, symbols in definitions.items() if one.is_in_own_lto for symbol in symbols)
    strong_in_own_lto = {symbol.name for symbol in in_own_lto if symbol.binding == GLOBAL}
    strong = {symbol.name for symbol in plain.symbols if symbol.binding != WEAK}
    for one, record in ((one, one.record) for one in definitions if one.record):
        for symbol in definitions[one]:
            name = symbol.name
            misses_overrides = not record.toolchain.lto_heeds_weak_definitions
            if strong_counts[name] > 1:
                yield one, Kept(NO_ADVICE, BEHAVIOUR, f"another file defines {name} too")
            elif symbol.binding == WEAK and misses_overrides and (counts[name] > 1 or name in strong):
                cannot_be_kept_out = one.is_in_own_lto and name not in strong_in_own_lto
                extent = NO_ADVICE if cannot_be_kept_out else OUT_OF_LTO
                yield one, Kept(extent, BEHAVIOUR, f"its weak {name} is overridden, which GCC's LTO may overlook")


def starting_up(objects: Sequence[Loaded], plain: LinkedFile) -> Iterator[Finding]:
    """Until an image has set up its memory and its floating-point unit, no other code may be drawn in."""
    reset = plain.vector_table[min(plain.vector_table)] if plain.vector_table else plain.entry
    first = plain.names_at(plain.entry) | plain.names_at(reset)
    enabling = [one for one in objects if one.record and one.record.enables_floating_point]
    enablers = {symbol.name for one in enabling for symbol in one.defined if symbol.type == FUNCTION}
    for one in (one for one in objects if one.record):
        if names := first.intersection(symbol.name for symbol in one.defined):
            yield one, Kept(NO_FLAGS, BEHAVIOUR, f"the image starts in its {min(names)}")
        elif "main" in one.needed:
            yield one, Kept(NO_FLAGS, BEHAVIOUR, "it starts the program, by calling main")
        elif one in enabling or ("main" in one.offered and enablers & one.needed):
            yield (
                one,
                Kept(OUT_OF_LTO, BEHAVIOUR, "it turns on the floating-point unit, which LTO could use before that"),
            )


def preemptible(objects: Sequence[Loaded], plain: LinkedFile) -> Iterator[Finding]:
    """A program can replace what its library reaches through the loader. Clang's LTO takes it that none does."""
    replaceable = plain.bound_by_the_loader & {name for one in objects for name in one.needed}
    for one in objects if replaceable else ():
        if one.native and one.record and not one.record.toolchain.heeds_interposition:
            names = replaceable.intersection(s.name for s in own_definitions(one.native) if s.binding == GLOBAL)
            if names:
                yield (
                    one,
                    Kept(OUT_OF_LTO, BEHAVIOUR, f"a program may replace its {min(names)}, which LTO would inline"),
                )


def sharing_code_across_targets(objects: Sequence[Loaded], usual_target: str, variants: Variants) -> Iterator[Finding]:
    """A link takes one copy of an inline function. If a variant came to call it, that may be for another processor."""
    special = (one for one in objects if one.record and one.record.target != usual_target)
    names = sorted({name.encode() for one in special for name in one.inline_functions})
    for one in objects if names else ():
        if one.record and one.record.variant and one.record.target == usual_target:
            variant = variants.read(one.record.variant)
            if name := next((name for name in names if name in variant), None):
                yield (
                    one,
                    Kept(NO_FLAGS, BEHAVIOUR, f"it would share {name.decode()} with a file for another processor"),
                )
