"""The groups that --allow can name, and the options that belong to each by their name alone."""

from __future__ import annotations

import re
from typing import NamedTuple


class Group(NamedTuple):
    pattern: str
    risk: str


ABI, UNWINDING, DIAGNOSTICS = "abi", "unwinding", "diagnostics"
OMIT_FRAME_POINTER = "omit-frame-pointer"
"""Turning it off gives nothing up."""

UNSAFE = {
    ABI: Group(
        r"pack-struct|short-enums|short-wchar|(reg|pcc)-struct-return|.*-interference-size"
        r"|align-(functions|jumps|labels|loops)|.*-(function|stack)-alignment",
        "Types, calls and alignment may no longer match those of code built without it, the C library included.",
    ),
    "floating-point": Group(
        r"(fast|associative|reciprocal|rounding|trapping)-math|finite-math-only|unsafe-math-.*|math-errno|signed-zeros"
        r"|signaling-nans|cx-.*|fp-.*|float-store|single-precision-constant|excess-precision|avoid-fma-max-bits",
        "Results may change, and tests for NaN and infinity may be removed.",
    ),
    "language": Group(
        r".*exceptions|nothrow-opt|rtti|threadsafe-statics|wrapv.*|trapv|(ipa-)?strict-.*|delete-null-pointer-checks"
        r"|finite-loops|(malloc|allocation)-dce|lifetime-dse|allow-store-data-races|semantic-interposition"
        r"|isolate-erroneous-paths-attribute|min-pagesize|sched-spec-load-dangerous|fuse-cxa-atexit|assume-.*"
        r"|optimize-sibling-calls",
        "Code that relies on the language's guarantees, on tail calls or on the compiler's usual leniency may break.",
    ),
    UNWINDING: Group(
        r".*unwind-tables|omit-frame-pointer|stack-protector.*|ssp-buffer-size|stack-c(lash|heck).*|hard(en|cfr).*"
        r"|trivial-auto-var-init|zero-.*|strub.*",
        "Backtraces, profilers and exceptions through C may stop working, and hardening may be lost.",
    ),
    "linkage": Group(
        r"whole-program|pie|plt|inline-atomics|section-anchors",
        "The program may need other libraries or another way of linking.",
    ),
    # Its flags are found by compiling samples.
    DIAGNOSTICS: Group("", "The compiler may no longer warn of bugs that it reports in the plain build."),
}

_NEVER = re.compile(
    # They write or read side files, change what the output is, need a run-time library, or change no code.
    r"lto.*|.*profile-.*|branch-probabilities|vpt|save-optimization-record|opt-info|analyzer.*|(hw)?asan-.*|tsan-.*"
    r"|use-after-scope.*|.*parallelize.*|parloops-.*|openacc-.*|var-tracking.*|.*vartrack.*|.*debug.*|ggc-.*|tm-.*"
    r"|live-patching|patchable-function-entry|keep-gc-roots-live|hash-table-.*|use-canonical-types|gimple-fe-.*"
    r"|graphite-allow-codegen-errors|cxx-max-.*|lazy-modules|uninit-.*|unreachable-traps"
)


def is_searchable(name: str) -> bool:
    return not _NEVER.fullmatch(name)


def group_of(name: str) -> str | None:
    return next((group for group, known in UNSAFE.items() if re.fullmatch(known.pattern, name)), None)
