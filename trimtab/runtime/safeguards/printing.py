"""Whether a source's calls of `printf` come out the same with any flags, and with LTO.

GCC turns a `printf` into `puts` or `putchar` if it knows the format, and nothing uses the result. Where the source
shows both, it decides as it reads the function. Elsewhere, what it learns by inlining could send the call to another
wrapper.
"""

from __future__ import annotations

import re

from trimtab.runtime.safeguards.library_functions import PRINTING
from trimtab.runtime.safeguards.source_text import CHARACTER, STRING, SourceText, in_brackets

SETTLED = frozenset(["printf", "puts", "putchar"])
"""GCC turns the last two into nothing else."""
_LITERALS = re.compile(rb"%b|(?:%b\s*)+" % (CHARACTER, STRING))
_FUNCTIONS = "|".join(sorted(PRINTING)).encode()
_NAMED = re.compile(rb"\b(?:__builtin_)?(%b)\b" % _FUNCTIONS)
_NO_USE = re.compile(rb"format_*\s*\(\s*printf\b|\b(?:int|size_t)\s+(?:%b)\s*\(" % _FUNCTIONS)
"""A kind of format in an attribute, or a declaration."""
_BEFORE_A_STATEMENT = rb"[;{}]|\belse\b|\(\s*void\s*\)|\b(?:if|for|while)\s*\(%b\)" % in_brackets(4)
_STATEMENT = re.compile(
    rb'(?:%b)\s*printf\s*\(\s*""\s*(?:,%b)?\)\s*(?=;(?!\s*\}\s*\)))' % (_BEFORE_A_STATEMENT, in_brackets(6))
)
"""It does not end a statement expression, whose value it would be."""


def has_only_settled_calls(text: SourceText) -> bool:
    code = _NO_USE.sub(b"(", _LITERALS.sub(_without_its_text, text.own_with_strings))
    named = [name.decode() for name in _NAMED.findall(code)]
    return SETTLED.issuperset(named) and named.count("printf") == len(_STATEMENT.findall(code))


def _without_its_text(literals: re.Match[bytes]) -> bytes:
    """With a format of only %s, it is the argument that decides."""
    joined = b"".join(string[1:-1] for string in re.findall(STRING, literals[0]))
    return b"0" if joined == b"%s" or literals[0].startswith(b"'") else b'""'
