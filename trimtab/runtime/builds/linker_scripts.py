"""Find a link's scripts, and make a copy in which no region overflows."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.links import SCRIPT_OPTION, SCRIPT_SUFFIXES, has_linker_script, is_bare_linker, values_of
from trimtab.runtime.process import PATIENT_SECONDS, run

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r"""\bINCLUDE\s+(?:"([^"]+)"|([^\s;}]+))""")
_NEXT_REGION = r"[\s,]+[\w.$-]+\s*(?:\([\w!\s]*\))?\s*:\s*(?:ORIGIN|org|o)\s*=(?!=)"
_REGION_LENGTH = re.compile(
    rf"(\b(?:ORIGIN|org|o)\s*=[^;{{}}]*?\b(?:LENGTH|len|l)\s*=)(?!=)([^{{}}]*?)(?={_NEXT_REGION}|[\s,]*}})"
)
_MESSAGE = re.compile(r"""\bASSERT\s*\((?:[^"]|"[^"]*"(?!\s*\)))*?,\s*"([^"]+)"\s*\)""")
_LENGTH_IN_USE = re.compile(r"\bLENGTH\s*\([^()]*\)")
_ASSERTION = re.compile(r"\bASSERT\s*\(")
_ROOM = 0x1000000
_DEEPEST_INCLUDE = 10
NO_OVERLAP_CHECK = "--no-check-sections"


def script_names(words: Sequence[str]) -> Iterator[str]:
    """As the linker's arguments give them."""
    for word, following in zip(words, [*words[1:], ""]):
        if found := SCRIPT_OPTION.fullmatch(word):
            yield found[1] or found[2] or following
        elif word.endswith(SCRIPT_SUFFIXES) and not word.startswith("-"):
            yield word


def read_scripts(
    words: Sequence[str], directory: Path, more_folders: Sequence[Path] = (), opened: list[Path] | None = None
) -> dict[str, str]:
    """By name, each with what it includes and without its comments. Each file is added to `opened`."""
    folders = [directory, *(directory / folder for folder in values_of(words, "-L")), *more_folders]

    def read(name: str, depth: int = 0) -> str:
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path is None or depth >= _DEEPEST_INCLUDE:
            return ""
        if opened is not None:
            opened.append(path)
        text = _COMMENT.sub(" ", path.read_text("latin-1"))
        return _INCLUDE.sub(lambda found: read(found[1] or found[2], depth + 1), text)

    return {name: text for name in script_names(words) if (text := read(name))}


def script_files(words: Sequence[str]) -> list[Path]:
    """With version scripts, and any other file that an option names as its value."""
    files = [Path(value) for word in words if os.path.isfile(value := word.partition("=")[2])]  # noqa: PTH113
    read_scripts(words, Path(), opened=files)
    return files


def may_have_script(command: Command) -> bool:
    """A specs file may name one."""
    return has_linker_script(command) or bool(command.last(r"-specs=.*"))


def script_of(command: Command, argv: Sequence[str]) -> str:
    """All the text of a link's scripts. The driver is asked for its linker's arguments."""
    if not may_have_script(command):
        return ""
    if not is_bare_linker(command):
        commands = run([*argv, "-###"], PATIENT_SECONDS).output.splitlines()
        argv = shlex.split(next((line for line in reversed(commands) if line.startswith(" ")), ""))
    return "\n".join(read_scripts(argv, Path.cwd()).values())


def assertion_messages(script: str) -> list[str]:
    return list(dict.fromkeys(_MESSAGE.findall(script)))


def with_room(script: str) -> str:
    """Each region is much longer, though expressions still see its own length. No assertion fails."""
    with_own_lengths = _LENGTH_IN_USE.sub(rf"(\g<0> - {_ROOM})", script)
    return _ASSERTION.sub("ASSERT(1 || ", _REGION_LENGTH.sub(rf"\1 {_ROOM} + (\2)", with_own_lengths))
