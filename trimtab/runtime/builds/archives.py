"""The members of a static library."""

from collections.abc import Iterator
from pathlib import Path

_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_INDEXES, _LONG_NAMES = (b"/", b"/SYM64/"), b"//"


def is_archive(content: bytes) -> bool:
    return content.startswith((_MAGIC, _THIN_MAGIC))


def members(path: Path, content: bytes) -> Iterator[bytes]:
    """A thin archive holds only the paths of its members."""
    start, long_names = len(_MAGIC), b""
    while header := content[start : start + _HEADER_BYTES].strip():
        name, size = header[:16].strip(), int(header[48:58])
        start += _HEADER_BYTES
        if content.startswith(_THIN_MAGIC) and name not in (*_INDEXES, _LONG_NAMES):
            offset = int(name[1:].partition(b":")[0])
            yield (path.parent / long_names[offset : long_names.index(b"/\n", offset)].decode()).read_bytes()
            continue
        if name == _LONG_NAMES:
            long_names = content[start : start + size]
        elif name not in _INDEXES:
            yield content[start : start + size]
        start += size + size % 2
