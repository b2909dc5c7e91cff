"""Expand `@file` arguments as GCC and clang do."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.errors import UserError

MAX_FILES = 64
"""How many response files one command may read, nested or side by side."""
MAX_BYTES = 8 << 20
"""Of those files together."""

# Unlike in a shell, a backslash escapes any character within either kind of quotes, and a quote may stay open.
_QUOTED = r"""\\(.)|'((?:[^'\\]++|\\.)*+)'?|"((?:[^"\\]++|\\.)*+)"?"""
_WORD = re.compile(rf"""(?:[^\s'"\\]++|{_QUOTED})++""", re.DOTALL | re.ASCII)
_QUOTING, _ESCAPE = re.compile(_QUOTED, re.DOTALL), re.compile(r"\\(.)", re.DOTALL)


def _unquoted(found: re.Match[str]) -> str:
    return found[1] or _ESCAPE.sub(r"\1", found[2] or found[3] or "")


def split(text: str) -> list[str]:
    return [_QUOTING.sub(_unquoted, word[0]) for word in _WORD.finditer(text)]


def expand(words: Sequence[str], directory: str) -> Iterator[str]:
    pending, files, room = list(reversed(words)), 0, MAX_BYTES
    while pending:
        word = pending.pop()
        if not word.startswith("@"):
            yield word
            continue
        path, files = Path(directory, word[1:]), files + 1
        if files > MAX_FILES:
            raise UserError(f"the command reads more than {MAX_FILES} response files")
        if not path.is_file():
            raise UserError(f"the response file {word[1:]} is not found")
        if (room := room - path.stat().st_size) < 0:
            raise UserError(f"the command's response files hold more than {MAX_BYTES >> 20} MiB")
        try:
            pending.extend(reversed(split(path.read_text("utf-8-sig", "surrogateescape"))))
        except OSError as error:
            raise UserError(f"cannot read the response file {word[1:]}: {error.strerror}") from error
