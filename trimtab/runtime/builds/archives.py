"""The members of a static library."""

import os
from collections.abc import Iterator
from pathlib import Path

_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_INDEXES, _LONG_NAMES = (b"/", b"/SYM64/"), b"//"


def is_archive(content: bytes) -> bool:
    return content.startswith((_MAGIC, _THIN_MAGIC))


def members(path: Path, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Each one's name and content. A thin archive holds only the paths of its members."""
    start, long_names = len(_MAGIC), b""
    while header := content[start : start + _HEADER_BYTES].strip():
        name, size = header[:16].strip(), int(header[48:58])
        start += _HEADER_BYTES
        if name == _LONG_NAMES:
            long_names = content[start : start + size]
        elif name not in _INDEXES:
            own_name = _full_name(name, long_names)
            if content.startswith(_THIN_MAGIC):
                yield own_name, (path.parent / own_name).read_bytes()
                continue
            yield own_name, content[start : start + size]
        start += size + size % 2


def _full_name(name: bytes, long_names: bytes) -> str:
    if name.startswith(b"/"):
        offset = int(name[1:].partition(b":")[0])
        name = long_names[offset : long_names.index(b"/\n", offset)]
    return os.fsdecode(name.removesuffix(b"/"))
