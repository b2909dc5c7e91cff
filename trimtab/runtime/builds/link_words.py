"""A link's arguments in a form in which each file and each of the linker's words stands alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from trimtab.runtime.commands.command import Option, grouped, is_input
from trimtab.runtime.commands.links import FOR_THE_LINKER
from trimtab.runtime.commands.response_files import expand

_CHOOSES_COLLECTION = re.compile(r"--?(no-)?gc-sections")
_STRIPS = re.compile(r"-s|-x|--?(strip|discard)-all")
_WRITES_A_FILE = re.compile(r"--?(Map|out-implib|dependency-file|why-extract|print-archive-stats)(?:=(.*))?")


def link_options(arguments: Sequence[str]) -> list[Option]:
    return list(grouped(_unwrapped(arguments)))


def _unwrapped(arguments: Sequence[str]) -> Iterator[str]:
    for word in expand(arguments, "."):
        if word.startswith("-Wl,"):
            yield from (part for own in expand(word.split(",")[1:], ".") for part in (FOR_THE_LINKER, own))
        else:
            yield word


def as_the_linker_sees(option: Option) -> str:
    """With its value joined to it."""
    return option[1] if option[0] == FOR_THE_LINKER else "".join(option)


def named_file(option: Option) -> str | None:
    word = as_the_linker_sees(option)
    return word if is_input(word) else None


def library_file(option: Option) -> str | None:
    """The base name of the archive that an -l may find."""
    word = as_the_linker_sees(option)
    if not word.startswith("-l") or word == "-l":
        return None
    return word[3:] if word.startswith("-l:") else f"lib{word[2:]}.a"


def values_given(options: Sequence[Option], name: str) -> list[str]:
    """Of one of the linker's long options, such as `wrap`."""
    words = list(map(as_the_linker_sees, options))
    found = (
        (re.fullmatch(rf"--?{name}(?:=(.*))?", word), following) for word, following in zip(words, [*words[1:], ""])
    )
    return [match[1] or following for match, following in found if match]


def collects_sections(options: Sequence[Option]) -> bool:
    choices = [word for word in map(as_the_linker_sees, options) if _CHOOSES_COLLECTION.fullmatch(word)]
    return bool(choices) and "no-" not in choices[-1]


def strips(options: Sequence[Option]) -> bool:
    return any(_STRIPS.fullmatch(as_the_linker_sees(option)) for option in options)


def only_for_the_output(options: Sequence[Option]) -> list[Option]:
    """Without the output, the linker's other files, and what strips symbols."""
    kept, is_a_value = [], False
    for option in options:
        word = as_the_linker_sees(option)
        writes = _WRITES_A_FILE.fullmatch(word)
        is_output = option[0].startswith("-o") and not option[0].startswith(("-oformat", "-orphan"))
        if not (writes or is_a_value or is_output or _STRIPS.fullmatch(word)):
            kept.append(option)
        is_a_value = bool(writes and writes[2] is None)
    return kept
