"""Break a command of several inputs into the compiles, and the link, that its driver would run."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from trimtab.errors import UserError
from trimtab.toolchain.command import SIDE_FILES, SUFFIXES, Command, grouped, is_input
from trimtab.toolchain.response_files import expand

_USES_OUTPUT_NAME = re.compile(r"-(gsplit-dwarf.*|-?coverage|f(test-coverage|profile-(arcs|gen|use).*)|[fg]record-.*)")


@dataclasses.dataclass(frozen=True)
class Steps:
    compiles: list[list[str]]
    link: list[str] | None


def sources(command: Command) -> list[str]:
    return [name for name in command.inputs if Path(name).suffix in SUFFIXES]


def steps(argv: Sequence[str], command: Command, scratch: Path, *, is_clang: bool) -> Steps | None:
    """None if the driver would refuse it. `command` is `argv` parsed, and objects for the link go in `scratch`."""
    start = argv.index(command.compiler) + 1
    front, groups = list(argv[:start]), list(grouped(expand(argv[start:], ".")))
    links = ("-c",) not in groups
    for flag, *_ in groups:
        is_positional = flag == "--" or flag.startswith(("-x", "--language"))
        if is_positional or (links and (SIDE_FILES.fullmatch(flag) or _USES_OUTPUT_NAME.fullmatch(flag))):
            raise UserError(f"a command with {flag} can be advised only if it has one input")
    if not links:
        if command.output:
            return None
        options = [word for group in groups if not is_input(group[0]) for word in group]
        return Steps([[*front, *options, name] for name in command.inputs], None)

    front += ["-Qunused-arguments"] if is_clang else []  # each step gets the other's options too
    options, link = [word for option in command.options for word in option], front.copy()
    compiles: list[list[str]] = []
    for group in groups:
        if is_input(group[0]) and Path(group[0]).suffix in SUFFIXES:
            link.append(str(scratch / f"{len(compiles)}-{Path(group[0]).stem}.o"))
            compiles.append([*front, *options, "-c", group[0], "-o", link[-1]])
        else:
            link += group
    return Steps(compiles, link)
