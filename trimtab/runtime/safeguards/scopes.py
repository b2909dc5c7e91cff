"""Tell a definition of a C function from a C++ function that only shares its name, such as a method called free."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SIGN = re.compile(rb'[{};]|extern\s*"|#.*')
_OPENS_A_NAMESPACE, _OPENS_A_LINKAGE = re.compile(rb"\bnamespace\b"), re.compile(rb'extern\s*" "\s*$')
_ONLY_IN_CXX = re.compile(rb"&|<.*>", re.DOTALL)
_NAMESPACE, _LINKAGE, _BODY = range(3)


def with_c_linkage(definitions: Iterable[re.Match[bytes]], text: bytes) -> list[re.Match[bytes]]:
    """Those that may have it. Each match ends with its body's brace, and the text has blank strings."""
    by_brace = {one.end(): one for one in definitions if not _ONLY_IN_CXX.search(one[0].partition(b")")[0])}
    if not by_brace:
        return []
    found, scopes = [], list[int]()
    statement_start, namespaces_have_c = 0, False
    for sign in _SIGN.finditer(text):
        if sign[0].startswith(b"extern"):
            namespaces_have_c |= _NAMESPACE in scopes
            continue
        if sign[0] == b"{":
            is_mangled = _NAMESPACE in scopes and _LINKAGE not in scopes and not namespaces_have_c
            if sign.end() in by_brace and not (is_mangled or _BODY in scopes):
                found.append(by_brace[sign.end()])
            scopes.append(_scope_after(text[statement_start : sign.start()]))
        elif sign[0] == b"}":
            if not scopes:
                return list(by_brace.values())
            scopes.pop()
        statement_start = sign.end()
    return list(by_brace.values()) if scopes else found


def _scope_after(heading: bytes) -> int:
    """A body is that of a class, a function or an initialiser."""
    if _OPENS_A_LINKAGE.search(heading):
        return _LINKAGE
    return _NAMESPACE if _OPENS_A_NAMESPACE.search(heading) else _BODY
