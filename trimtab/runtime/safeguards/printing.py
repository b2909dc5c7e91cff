"""Whether a source's calls of `printf` come out the same with any flags, and with LTO.

GCC turns a `printf` into `puts` or `putchar` if it knows the format, and nothing uses the result. Where the source
shows both, it has decided before it optimises anything. Elsewhere, what it learns by inlining could send the call to
another wrapper.
"""

from __future__ import annotations

import re

from trimtab.runtime.safeguards.library_functions import PRINTING

SETTLED = frozenset(["printf", "puts", "putchar"])
"""GCC turns the last two into nothing else."""
_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*"')
_NAMED = re.compile(rb"\b(?:__builtin_)?(%b)\b" % "|".join(sorted(PRINTING)).encode())
_SETTLED_CALL = re.compile(rb'^ +(?:__builtin_)?printf \("(?!%s(?:"|\\x00))', re.MULTILINE)
"""It has no result. With a format of only %s, it is the argument that decides."""
_ADDRESS_IS_TAKEN = re.compile(rb"\n\*?(\w+)/\d+ .*(?:\n  .*)*?\n  Address is taken")


def has_only_settled_calls(functions: bytes, symbols: bytes) -> bool:
    """Both are as GCC lists them before it optimises."""
    if b";; Function " not in functions:
        return False
    named = [name.decode() for name in _NAMED.findall(_STRING.sub(b"", functions))]
    pointed_to = {name.decode() for name in _ADDRESS_IS_TAKEN.findall(symbols)}
    is_each_settled = named.count("printf") == len(_SETTLED_CALL.findall(functions))
    return is_each_settled and SETTLED.issuperset(named) and PRINTING.isdisjoint(pointed_to)
