"""The functions of the C library that a compiler knows, and so calls, drops or evaluates by itself."""

from __future__ import annotations

import re
from collections.abc import Iterable

_PRINTING = "printf fprintf vprintf vfprintf puts fputs putchar putc fputc fwrite"
PRINTING = frozenset(_PRINTING.split())
_FAMILIES = [
    set(names.split())
    for names in (
        _PRINTING,
        "sprintf snprintf strlen strcpy strncpy stpcpy strcat strncat strchr strrchr strstr",
        "memcmp bcmp strcmp strncmp",
        "memcpy memmove mempcpy",
        "memset bzero",
        "memchr",
        "malloc calloc realloc free",
        "sin cos sincos sinf cosf sincosf",
        "pow exp2 ldexp sqrt powf exp2f ldexpf sqrtf",
    )
]
"""A compiler may turn a call of one into a call of another."""
CALLED_BY_COMPILERS = frozenset[str]().union(*_FAMILIES)
_NEVER_MADE = frozenset(
    ["printf", "fprintf", "vprintf", "vfprintf", "sprintf", "snprintf", "strncat", "strstr", "realloc"]
)
"""These do the most in their families, so no call of another becomes one of them."""
_INEXACT = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma)[fl]?"
)


def interchangeable_with(name: str) -> set[str]:
    """Those whose calls may become calls of this one, and itself. Empty if compilers do not know it."""
    return {name} if name in _NEVER_MADE else next((family for family in _FAMILIES if name in family), set())


def against_folding(called: Iterable[str]) -> list[str]:
    """Flags that leave these calls to the library, whose last bit may differ from that of the compiler's arithmetic."""
    return [f"-fno-builtin-{name}" for name in sorted(called) if _INEXACT.fullmatch(name)]
