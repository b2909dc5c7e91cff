"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escaped(text: str) -> str:
    """One line, with a backslash before whatever Markdown could act on. Prefect shows `&#95;` unconverted."""
    return re.sub(r"[\\`*_\[\]<>|&~#@$]|:(?=/)|(?<=www)\.", r"\\\g<0>", " ".join(text.splitlines()))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(escaped, header), ["---"] * len(header), *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def code_block(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def paragraph(text: str) -> str:
    """Its start must not make it a list, a rule or code either."""
    return re.sub(r"^(\d*)((?<=\d)[.)](?=\s|$)|(?<!\d)[-+](?=[-\s]|$))", r"\1\\\2", escaped(text).strip())
