"""The groups of GCC's options that --allow can name, each with the options that belong to it by their name alone."""

from __future__ import annotations

import re
from typing import NamedTuple


class Risk(NamedTuple):
    pattern: str
    risk: str


ABI, FLOATING_POINT, UNWINDING = "abi", "floating-point", "unwinding"
HARDENING, DIAGNOSTICS = "hardening", "diagnostics"
OMIT_FRAME_POINTER = "omit-frame-pointer"
"""Turning it off gives nothing up."""

UNSAFE = {
    ABI: Risk(
        r"pack-struct|short-enums|short-wchar|(reg|pcc)-struct-return|.*-interference-size"
        r"|align-(functions|jumps|labels|loops)|.*-(function|stack)-alignment",
        "Types, calls and alignment may no longer match those of code built without it, the C library included.",
    ),
    FLOATING_POINT: Risk(
        r"(fast|associative|reciprocal|rounding|trapping)-math|finite-math-only|unsafe-math-.*|math-errno|signed-zeros"
        r"|signaling-nans|cx-.*|fp-.*|float-store|single-precision-constant|excess-precision|avoid-fma-max-bits",
        "Results may change, and tests for NaN and infinity may be removed.",
    ),
    "language": Risk(
        r".*exceptions|nothrow-opt|rtti|threadsafe-statics|wrapv.*|trapv|(ipa-)?strict-.*|delete-null-pointer-checks"
        r"|finite-loops|(malloc|allocation)-dce|lifetime-dse|allow-store-data-races|semantic-interposition"
        r"|isolate-erroneous-paths-attribute|min-pagesize|sched-spec-load-dangerous|fuse-cxa-atexit|assume-.*"
        r"|optimize-sibling-calls",
        "Code that relies on the language's guarantees, on tail calls or on the compiler's usual leniency may break.",
    ),
    UNWINDING: Risk(
        r".*unwind-tables|omit-frame-pointer", "Backtraces, profilers and exceptions through C may stop working."
    ),
    HARDENING: Risk(
        r"stack-protector.*|ssp-buffer-size|stack-c(lash|heck).*|hard(en|cfr).*|trivial-auto-var-init|zero-.*|strub.*",
        "Stack protection, bounds checks and other hardening may be lost.",
    ),
    "linkage": Risk(
        r"plt|inline-atomics|section-anchors",
        "The program may need other libraries or another way of linking.",
    ),
    # Its flags are found by compiling samples.
    DIAGNOSTICS: Risk("", "The compiler may no longer warn of bugs that it reports in the plain build."),
}


def group_of(name: str) -> str | None:
    return next((group for group, known in UNSAFE.items() if re.fullmatch(known.pattern, name)), None)
