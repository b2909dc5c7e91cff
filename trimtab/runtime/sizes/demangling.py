"""C++ names as the source spells them. The C++ library, which a compiler needs anyway, has the demangler."""

from __future__ import annotations

import ctypes
import functools


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library


def demangled(symbol: str) -> str:
    library = _library() if symbol.startswith("_Z") else None
    if not (library and (text := library.__cxa_demangle(symbol.encode(), None, None, None))):
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    library.free(ctypes.c_void_p(text))
    return name
