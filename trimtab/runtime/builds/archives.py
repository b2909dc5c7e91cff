"""Read and write static libraries."""

import itertools
import os
import struct
from collections.abc import Collection, Iterator, Sequence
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


def is_whole(content: bytes) -> bool:
    """Whether an archive ends where its last member does."""
    start = len(_MAGIC)
    while (size := content[start + 48 : start + 58].strip()).isdigit():
        start += _HEADER_BYTES + int(size) + int(size) % 2
    return start == len(content) or content.startswith(_THIN_MAGIC)


def _full_name(name: bytes, long_names: bytes) -> str:
    if name.startswith(b"/"):
        offset = int(name[1:].partition(b":")[0])
        name = long_names[offset : long_names.index(b"/\n", offset)]
    return os.fsdecode(name.removesuffix(b"/"))


def members_by_symbol(content: bytes) -> dict[str, str]:
    """All that its members offer to a link, each with the base name of the first that does."""
    start = len(_MAGIC) + _HEADER_BYTES
    header = content[len(_MAGIC) : start]
    if header[:16].strip() not in _INDEXES:
        return {}
    size, width = int(header[48:58]), 8 if header.startswith(_INDEXES[1]) else 4
    index, following = content[start : start + size], start + size + size % 2
    count = min(int.from_bytes(index[:width], "big"), len(index) // width)
    places = [int.from_bytes(index[width * number : width * (number + 1)], "big") for number in range(1, count + 1)]
    long_names = content[following + _HEADER_BYTES :] if content.startswith(_LONG_NAMES, following) else b""
    names = {place: Path(_full_name(content[place : place + 16].strip(), long_names)).name for place in set(places)}
    symbols = index[width * (count + 1) :].decode(errors="replace").split("\0")
    return {symbol: names[place] for symbol, place in reversed(list(zip(symbols, places)))}


def indexed_symbols(content: bytes) -> set[str]:
    return set(members_by_symbol(content))


def archive_of(objects: Sequence[tuple[str, bytes, Collection[str]]]) -> bytes:
    """Each is a member's name, its content, and the symbols that it offers."""
    long_names, entries = b"", []
    for name, content, _ in objects:
        entries.append(_entry(b"/%d" % len(long_names), content))
        long_names += os.fsencode(name) + b"/\n"
    symbols = [(place, symbol.encode()) for place, (*_, offered) in enumerate(objects) for symbol in offered]
    names = b"".join(symbol + b"\0" for _, symbol in symbols)

    def index(starts: Sequence[int]) -> bytes:
        offsets = [starts[place] for place, _ in symbols]
        return _entry(_INDEXES[0], struct.pack(f">{len(offsets) + 1}I", len(offsets), *offsets) + names)

    table = _entry(_LONG_NAMES, long_names)
    first = len(_MAGIC) + len(index([0] * len(objects))) + len(table)
    starts = list(itertools.accumulate(map(len, entries), initial=first))
    return b"".join([_MAGIC, index(starts), table, *entries]) if objects else _MAGIC


def _entry(name: bytes, content: bytes) -> bytes:
    header = b"%-16b%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(content))
    return header + content + b"\n" * (len(content) % 2)
