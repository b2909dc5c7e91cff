"""What clang and GCC each can do, and how each behaves. No other module asks which of them a compiler is.

The launcher imports this, so it needs only Python 3.9.
"""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True)
class Toolchain:
    """With only a name, it is a compiler or a linker of which nothing is known."""

    name: str
    size_level: str = "-Os"

    # What can be searched.
    takes_advice: bool = False
    """Whether it asks about inlining and allocation, and takes LLVM's options. It keeps its level."""
    is_tuned_by_flags: bool = False
    """Whether it lists its own options, of which the level is one. Its modules are kept as preprocessed text."""

    sets_levels_by_flags: bool = False
    """Whether flags can give single functions a level for size. Otherwise only those of C can have one."""

    # Its command line.
    quiet_flags: tuple[str, ...] = ()
    """With these, it does not warn of options that a step has no use for."""
    trial_flags: tuple[str, ...] = ()
    """They keep a scratch folder's name out of an object, and change no code."""
    coverage_flags: tuple[str, ...] = ()
    """With these, an object for coverage is that of a compile to `{stem}.o`, and no notes are written."""
    counter_flags: tuple[str, ...] = ()
    """Likewise, where it also has counters."""
    programs: tuple[str, ...] = ()
    """Those that its driver runs for a compile. With none, its parts are libraries."""
    has_many_targets: bool = False

    # What can change the meaning of a program.
    flags_can_lose_protections: bool = False
    """Whether other flags can cost the checks of _FORTIFY_SOURCE, or alignment."""
    fuses_across_statements: bool = False
    fuses_constants: bool = False
    """Whether it fuses a multiplication and an addition that it can evaluate, whatever the processor has."""
    evaluates_with_own_library: bool = False
    """Otherwise, a call with constants is evaluated with the machine's own C library."""
    heeds_interposition: bool = False
    """Whether it leaves alone a function that the loader may replace."""
    header_fixes_the_level: bool = False
    """Of a precompiled header."""
    header_as_text_flags: tuple[str, ...] = ()
    """With these it reads a header's text, and not the precompiled one, whose functions would keep their level."""
    attribute_against_inlining: str = ""
    """With it, a function's callers learn nothing from its body. Clang's `noinline` does not go so far."""
    listing_flags: tuple[str, ...] = ()
    """With these and -S, it prints a list of a source's symbols, and writes only into the folder `{scratch}`."""
    function_listing_flags: tuple[str, ...] = ()
    """With these too, it first prints the functions as they are before any is optimised, and generates no code."""
    listing_sign: bytes = b""
    """What shows that a listing is of the expected form."""
    marked_in_listing: bytes = b""
    """A pattern whose group holds names of symbols that are marked as used."""

    # Its LTO.
    lto_is_the_drivers: bool = False
    """Whether the driver generates the code, from the link's own flags. Otherwise lld does, from each function's."""
    lto_flags: tuple[str, ...] = ("-flto",)
    has_thin_lto: bool = True
    lto_orders_constructors: bool = True
    lto_heeds_weak_definitions: bool = True


CLANG = Toolchain(
    "clang",
    size_level="-Oz",
    takes_advice=True,
    sets_levels_by_flags=True,
    quiet_flags=("-Qunused-arguments",),
    coverage_flags=("-Xclang", "-coverage-notes-file=/dev/null"),
    counter_flags=("-Xclang", "-coverage-data-file={stem}.gcda"),
    has_many_targets=True,
    fuses_constants=True,
    header_fixes_the_level=True,
    listing_flags=("-emit-llvm", "-o", "-"),
    listing_sign=b"target triple",
    marked_in_listing=rb"@llvm\.(?:compiler\.)?used = [^\]]*\] \[(.*)\]",
)
GCC = Toolchain(
    "gcc",
    is_tuned_by_flags=True,
    trial_flags=("-g0",),
    coverage_flags=("-fprofile-note=/dev/null", "-gno-split-dwarf", "-dumpbase", "{stem}"),
    programs=("cc1", "as"),
    flags_can_lose_protections=True,
    fuses_across_statements=True,
    evaluates_with_own_library=True,
    heeds_interposition=True,
    header_as_text_flags=("-no-integrated-cpp", "-fno-pch-preprocess"),
    attribute_against_inlining="__noipa__",
    listing_flags=("-fdump-ipa-cgraph=stdout", "-o", "{scratch}/assembly"),
    function_listing_flags=("-fdump-tree-lower=stdout", "-flto", "-fno-fat-lto-objects"),
    listing_sign=b"Initial Symbol table:",
    marked_in_listing=rb"\n(\S+)/\d+ .*(?:\n  .*)*?\n  Visibility:.* force_output",
    lto_is_the_drivers=True,
    lto_flags=("-flto=auto",),
    has_thin_lto=False,
    lto_orders_constructors=False,
    lto_heeds_weak_definitions=False,
)
OTHER = Toolchain("other")
BY_NAME = {toolchain.name: toolchain for toolchain in (CLANG, GCC, OTHER)}


def recognise(version_lines: list[str]) -> Toolchain:
    """By what --version prints."""
    if "Free Software" in "".join(version_lines) and not version_lines[0].startswith(("GNU ld", "GNU gold")):
        return GCC
    return CLANG if version_lines and "clang" in version_lines[0] else OTHER


def identifying(version_lines: list[str]) -> list[str]:
    """GCC begins with the name that it was called by, and `cc` is the same compiler as `gcc`."""
    return [version_lines[0].partition(" ")[2]] if "Free Software" in "".join(version_lines) else version_lines[:2]
