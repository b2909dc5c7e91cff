"""Break a command of several inputs into the compiles, and the link, that its driver would run."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.commands.command import SUFFIXES, Command, grouped, has_trait, is_input, words_of
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.commands.response_files import expand
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run

_TIME_LIMIT = 30
_COMPLAINT = re.compile(r"^[^\s:]+: (warning|error): ", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Steps:
    compiles: list[list[str]]
    link: list[str] | None


def sources(command: Command) -> list[str]:
    return [name for name in command.inputs if Path(name).suffix in SUFFIXES]


def split_into_steps(argv: Sequence[str], command: Command, compiler: Compiler, scratch: Path) -> Steps | None:
    """`command` is `argv` parsed, and objects for the link go in `scratch`.

    Gives None if the driver has something to say about the command as a whole.
    """
    start = argv.index(command.compiler) + 1
    front, groups = list(argv[:start]), list(grouped(expand(argv[start:], ".")))
    tied_to_the_whole = Trait.ECHOES_COMMAND
    if command.links:
        tied_to_the_whole |= Trait.SIDE_FILE | Trait.NAMED_AFTER_OUTPUT
    for group in groups:
        is_positional = group[0] == "--" or group[0].startswith(("-x", "--language"))
        if is_positional or has_trait(group, tied_to_the_whole):
            raise UserError(f"a command with {group[0]} can be advised only if it has one input")
    dry_run = run([compiler.path, "-###", *argv[start:]], _TIME_LIMIT)
    if dry_run.status or _COMPLAINT.search(dry_run.output):
        return None
    if not command.links:
        options = words_of(group for group in groups if not is_input(group[0]))
        return Steps([[*front, *options, name] for name in command.inputs], None)

    front += compiler.toolchain.quiet_flags  # each step gets the other's options too
    link = front.copy()
    compiles: list[list[str]] = []
    for group in groups:
        if is_input(group[0]) and Path(group[0]).suffix in SUFFIXES:
            link.append(str(scratch / f"{len(compiles)}-{Path(group[0]).stem}.o"))
            compiles.append([*front, *words_of(command.options), "-c", group[0], "-o", link[-1]])
        else:
            link += group
    return Steps(compiles, link)
