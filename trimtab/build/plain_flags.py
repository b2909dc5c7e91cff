"""Write a result's flags for the user's own makefile, which then needs no launcher."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from trimtab.build.recorded import Recorded

MAKEFILE = "flags.mk"
_FOR_COMPILES, _FOR_LINKS = "TRIMTAB_CFLAGS", "TRIMTAB_LDFLAGS"
_HEADING = f"""\
# Include this at the end of your makefile. Put $({_FOR_COMPILES}) last in each compile of C or C++,
# and $({_FOR_LINKS}) last in each link. Keep the lines for single files: some must get no flags.
"""


def makefile_text(flags: Mapping[Recorded, Sequence[str]]) -> str:
    """`flags` are those of every command of the build."""
    compiles = {one: tuple(own) for one, own in flags.items() if not one.step.is_link}
    links = {one: tuple(own) for one, own in flags.items() if one.step.is_link}
    return _HEADING + "".join([*_assignments(_FOR_COMPILES, compiles), *_assignments(_FOR_LINKS, links)])


def _assignments(variable: str, flags: Mapping[Recorded, tuple[str, ...]]) -> Iterator[str]:
    usual = next((own for own, _ in Counter(flags.values()).most_common(1)), ())
    yield f"{variable} := {_words(usual)}".rstrip() + "\n"
    for one, own in sorted(flags.items(), key=lambda pair: pair[0].step.output):
        if own != usual:
            yield f"{_target(one)}: private {variable} := {_words(own)}".rstrip() + "\n"


def _words(flags: Sequence[str]) -> str:
    return shlex.join(flags).replace("$", "$$").replace("#", r"\#")


def _target(one: Recorded) -> str:
    """As its command names it."""
    name = os.path.normpath(one.command.output or os.path.relpath(one.step.output, one.step.directory))
    return re.sub(r"[ :#%]", r"\\\g<0>", name).replace("$", "$$")
