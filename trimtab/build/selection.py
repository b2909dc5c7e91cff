"""Pick the objects of one program out of a build that makes several."""

import fnmatch
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.corpus import Module
from trimtab.errors import UserError


class Paths(NamedTuple):
    """The ways to name one compile's source and its object."""

    relative: Sequence[str]
    absolute: Sequence[str]


def stored_paths(modules: Sequence[Module]) -> list[Paths]:
    """A corpus does not keep the compiles' folders, so its objects are named below the folder that they share."""
    outputs = [Path("/", module.output or module.source) for module in modules]
    root = os.path.commonpath([output.parent for output in outputs] or [Path("/")])
    return [
        Paths([module.name, os.path.relpath(output, root)], [module.source, str(output)])
        for module, output in zip(modules, outputs, strict=True)
    ]


def _matcher(*patterns: str) -> re.Pattern[str]:
    """For the paths that a pattern names, and for all that is below them."""
    return re.compile("|".join(fnmatch.translate(pattern + below) for pattern in patterns for below in ("", "/*")))


def select(compiles: Sequence[Paths], patterns: Sequence[str], start: Path) -> list[bool]:
    """Whether each compile is linked. The last pattern that matches decides, and one with `!` in front leaves out.

    A pattern matches the end of a relative path, or a whole path that begins at `start`.
    """
    linked = [all(pattern.startswith("!") for pattern in patterns)] * len(compiles)
    for given in patterns:
        pattern = os.path.normpath(given.removeprefix("!"))
        spellings = pattern, glob.escape(pattern)
        tail = _matcher(*(above + spelt for spelt in spellings for above in ("", "*/")))
        whole = _matcher(*(os.path.normpath(Path(glob.escape(str(start)), spelt)) for spelt in spellings))
        matched = [
            index
            for index, paths in enumerate(compiles)
            if any(map(tail.match, paths.relative)) or any(map(whole.match, paths.absolute))
        ]
        if not matched:
            example = " and ".join(dict.fromkeys(compiles[0].relative))
            raise UserError(f"--objects {given} matches no source and no object. The first are {example}.")
        for index in matched:
            linked[index] = not given.startswith("!")
    if not any(linked):
        raise UserError("--objects leaves nothing to link.")
    return linked
