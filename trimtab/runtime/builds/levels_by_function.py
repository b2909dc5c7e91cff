"""Compile some of a file's functions at the level of its command, and all the others for size.

Clang is told so by flags. GCC has none for that, so the text of a C file is made to end by declaring them cold.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

SMALL_FUNCTIONS = "-ftrimtab-small-functions="
"""No compiler is given this. The launcher takes it out."""
FORCES_AN_ATTRIBUTE = "-mllvm=-force-"
_IN_THEIR_OWN_SECTIONS = "-fno-reorder-functions"
"""GCC would put cold functions into a section of another name."""
_BEFORE_A_PARENTHESIS = re.compile(rb"(?<![\w.>$])(\w+)\s*\)?\s*\(")
_DECLARED_INLINE = re.compile(rb"(?:\bstatic\s+)?\b(?:__)?inline(?:__)?\b[^;{}]*")
"""A further declaration would make the file define such a function for all others."""


def flags_for_clang(fast: Collection[str], level: str) -> list[str]:
    attributes = ("minsize",) if level == "-Os" else ("minsize", "optsize")
    exempt = (f"{FORCES_AN_ATTRIBUTE}remove-attribute={name}:{one}" for name in sorted(fast) for one in attributes)
    return [*(f"{FORCES_AN_ATTRIBUTE}attribute={one}" for one in attributes), *exempt]


def flags_for_gcc(small: Collection[str]) -> list[str]:
    return [SMALL_FUNCTIONS + ",".join(sorted(small))] if small else []


def is_by_function(flag: str) -> bool:
    return flag.startswith((SMALL_FUNCTIONS, FORCES_AN_ATTRIBUTE))


def with_cold_functions(argv: Sequence[str], source: str, scratch: Path) -> list[str] | None:
    """`argv` compiles `source`, and names no output. None if it names no small functions, or there is no way to."""
    names = [name for flag in argv if flag.startswith(SMALL_FUNCTIONS) for name in flag.partition("=")[2].split(",")]
    if not names:
        return None
    plain = [flag for flag in argv if not flag.startswith(SMALL_FUNCTIONS)]
    text = scratch / f"{Path(source).stem}.i"
    if subprocess.run([*plain, "-E", "-o", str(text)], capture_output=True).returncode:
        return None
    preprocessed = text.read_bytes()
    called = set(_BEFORE_A_PARENTHESIS.findall(preprocessed))
    inline = (head for head in _DECLARED_INLINE.findall(preprocessed) if b"static" not in head.split())
    called -= {name for head in inline for name in _BEFORE_A_PARENTHESIS.findall(head)}
    still_there = (name for name in map(os.fsencode, names) if name in called)
    declarations = b"".join(
        b"extern __typeof__(%b) %b __attribute__((__cold__));\n" % (one, one) for one in still_there
    )
    text.write_bytes(preprocessed + b"\n" + declarations)
    return [*(word for word in plain if word != source), _IN_THEIR_OWN_SECTIONS, "-x", "cpp-output", str(text)]
