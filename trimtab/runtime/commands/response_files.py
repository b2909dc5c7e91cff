"""Expand `@file` arguments as GCC and clang do, and read clang's config files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.errors import UserError

MAX_FILES = 64
"""How many response files one command may read, nested or side by side."""
MAX_BYTES = 8 << 20
"""Of those files together."""

_PIECE = re.compile(r"""\\(.)|(['"])|(\s+)|([^\s'"\\]+)""", re.DOTALL | re.ASCII)


def split(text: str) -> list[str]:
    """Unlike in a shell, a backslash escapes any character within either kind of quotes, and a quote may stay open."""
    words: list[str] = []
    parts: list[str] = []
    open_quote = ""
    for piece in _PIECE.finditer(text):
        escaped, quote, space, _ = piece.groups()
        if space and not open_quote:
            words += ["".join(parts)] if parts else []
            parts = []
        elif quote and open_quote in ("", quote):
            open_quote = "" if open_quote else quote
            parts.append("")  # empty quotes are a word too
        else:
            parts.append(escaped or piece[0])
    return [*words, "".join(parts)] if parts else words


class _Allowance:
    """What one command may still read."""

    def __init__(self) -> None:
        self._files, self._bytes = MAX_FILES, MAX_BYTES

    def read(self, path: Path, name: str) -> str:
        self._files -= 1
        if self._files < 0:
            raise UserError(f"the command reads more than {MAX_FILES} response files")
        if not path.is_file():
            raise UserError(f"the response file {name} is not found")
        self._bytes -= path.stat().st_size
        if self._bytes < 0:
            raise UserError(f"the command's response files hold more than {MAX_BYTES >> 20} MiB")
        try:
            return path.read_text("utf-8-sig", "surrogateescape")
        except OSError as error:
            raise UserError(f"cannot read the response file {name}: {error.strerror}") from error


def expand(words: Sequence[str], directory: str) -> Iterator[str]:
    pending, allowance = list(reversed(words)), _Allowance()
    while pending:
        word = pending.pop()
        if word.startswith("@"):
            pending.extend(reversed(split(allowance.read(Path(directory, word[1:]), word[1:]))))
        else:
            yield word


def read_config(path: Path, allowance: _Allowance | None = None) -> Iterator[str]:
    """A config file also has comments and continued lines, and names other files from its own folder."""
    allowance, folder = allowance or _Allowance(), path.absolute().parent
    text = re.sub(r"(?m)^\s*#.*$", "", allowance.read(path, str(path))).replace("\\\n", "")
    for word in split(text):
        word = word.replace("<CFGDIR>", str(folder))
        if word.startswith("@") or (word.startswith("--config=") and "/" in word):
            yield from read_config(folder / word.removeprefix("@").removeprefix("--config="), allowance)
        else:
            yield word.removeprefix("$")  # which marks an option that only a link is to get
