"""Tell code that presents itself as constant-time. A compiler keeps no such promise, so only its own bytes will do."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.commands.command import HEADERS, SUFFIXES
from trimtab.runtime.files import cache_folder, digest, read_json, write_json
from trimtab.runtime.safeguards.kept import NO_ADVICE, TIMING, Kept

NAME = (
    r"\w*(?:const(?:ant)?_?time(?!r|out)|timing_?safe|value_?barrier|crypto_verify|(?<![a-z])c(?:ond)?_?swap|_cmov)\w*"
    r"|(?:\w+_)?(?:ct|secure|sodium|crypto)_(?:memcmp|memequal|compare|cmp|eq|equal|select|verify|is_?zero|mask)\w*"
)
"""Of the functions that such code defines."""
_DEFINITION = re.compile(rb"\b(?:%b)\s*\([^;{}()]*\)\s*(?:const\s*|noexcept\s*)*\{" % NAME.encode(), re.IGNORECASE)
_VALUE_BARRIER = re.compile(rb'asm_*(?:\s*_*volatile_*)?\s*\(\s*""\s*:\s*"\+r"')
_COMMENT = re.compile(rb"/\*.*?\*/|(?://[^\n]*\n\s*)+", re.DOTALL)
_SAYS_SO = re.compile(
    rb"constant[-\s*/]+time(?!r|out|[-\s]*(?:step|interval))"
    rb"|(?<![a-z])(?<!mid[-/])side[-\s]channel|timing[-\s](?:attack|leak|safe)",
    re.IGNORECASE,
)
_OF_COMPLEXITY = re.compile(rb"complexity|amorti[sz]ed|O\(1\)|linear|logarithmic|look-?up|insert", re.IGNORECASE)
_OF_SECRETS = re.compile(rb"secret|crypt|cipher|passw|attack|leak|side[-\s]channel", re.IGNORECASE)
_QUICK_SIGNS = (
    b"time",
    b"timing",
    b"channel",
    b"asm",
    b"barrier",
    b"swap",
    b"cmov",
    b"ct_",
    b"secure_",
    b"crypto_",
    b"sodium_",
)


def defines_such_code(text: bytes) -> bool:
    """A call alone, as of a library's comparison, does not count."""
    lowered = text.lower()
    return any(sign in lowered for sign in _QUICK_SIGNS) and bool(
        _DEFINITION.search(text) or _VALUE_BARRIER.search(text)
    )


def _presents_itself(path: Path) -> bool:
    text = path.read_bytes()
    comments = filter(_SAYS_SO.search, _COMMENT.findall(text)) if _SAYS_SO.search(text) else ()
    # "Constant time" is also said of containers.
    return defines_such_code(text) or any(_OF_SECRETS.search(one) or not _OF_COMPLEXITY.search(one) for one in comments)


@functools.cache
def witness_in(folder: Path) -> str | None:
    """The name of a file in this folder that presents itself so. Each is read again only when it has changed."""
    stamps = dict(_stamps(folder))
    note, known = cache_folder() / "timing" / digest(str(folder), Path(__file__).read_bytes()), dict[str, bool]()
    with contextlib.suppress(UserError, TypeError, ValueError):
        known = dict(read_json(note))
    verdicts = {
        stamp: known[stamp] if stamp in known else _presents_itself(folder / name) for stamp, name in stamps.items()
    }
    if verdicts != known:
        with contextlib.suppress(OSError):
            write_json(note, verdicts)
    return min((stamps[stamp] for stamp, says_so in verdicts.items() if says_so), default=None)


def _stamps(folder: Path) -> Iterator[tuple[str, str]]:
    for entry in os.scandir(folder) if folder.is_dir() else ():
        with contextlib.suppress(FileNotFoundError):  # a parallel build may be replacing it
            if Path(entry.name).suffix in SUFFIXES | HEADERS and entry.is_file() and os.access(entry, os.R_OK):
                status = entry.stat()
                yield f"{status.st_size} {status.st_ctime_ns} {entry.name}", entry.name


def kept_for_its_folder(source: str, folder: Path | None = None) -> list[Kept]:
    """`folder` is one above the source's own, to look into in its place."""
    witness = witness_in(folder or Path(source).parent)
    if witness is None:
        return []
    who = "it" if not folder and witness == Path(source).name else f"{witness}, in its folder,"
    return [Kept(NO_ADVICE, TIMING, f"{who} presents itself as constant-time")]
