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
    by_brace = {one.end(): one for one in definitions}
    if not by_brace:
        return []
    found, scopes = [], list[int]()
    statement_start, follows_extern, namespaces_have_c = 0, False, False
    for sign in _SIGN.finditer(text):
        if sign[0].startswith(b"extern"):
            follows_extern, namespaces_have_c = True, namespaces_have_c or _NAMESPACE in scopes
            continue
        if sign[0] == b"{":
            heading, definition = text[statement_start : sign.start()], by_brace.get(sign.end())
            if definition and _BODY not in scopes:
                is_in_a_namespace = _NAMESPACE in scopes and not namespaces_have_c
                is_an_overload = _ONLY_IN_CXX.search(definition[0].partition(b")")[0])
                if _LINKAGE in scopes or follows_extern or not (is_in_a_namespace or is_an_overload):
                    found.append(definition)
            scopes.append(_scope_after(heading))
            namespaces_have_c |= _NAMESPACE in scopes and _LINKAGE in scopes
        elif sign[0] == b"}":
            if not scopes:
                return list(by_brace.values())
            scopes.pop()
        statement_start, follows_extern = sign.end(), False
    return list(by_brace.values()) if scopes else found


def _scope_after(heading: bytes) -> int:
    """A body is that of a class, a function or an initialiser."""
    if _OPENS_A_LINKAGE.search(heading):
        return _LINKAGE
    return _NAMESPACE if _OPENS_A_NAMESPACE.search(heading) else _BODY
