"""Whether the frame pointer may be chosen function by function."""

import os
from collections.abc import Sequence

from trimtab.build.link_options import FRAME_POINTER, OPTIONS, Options
from trimtab.build.recorded import Recorded
from trimtab.runtime.process import run

_TIME_LIMIT = 30
WITH_ONE, WITHOUT_ONE = "frame-pointer=non-leaf", "frame-pointer=none"


def opposite_attribute(compiles: Sequence[Recorded], options: Options) -> str | None:
    """A function may gain a frame pointer, but loses only one that our own option gave it.

    It loses none in a build's own LTO. There the link cannot tell that a compile has since come to ask for one, whereas
    such a compile no longer follows its rule, and so stays out of the LTO that we turned on.
    """
    if any(one.command.last(OPTIONS[FRAME_POINTER].unless) for one in compiles):
        return None
    if FRAME_POINTER not in options:
        return WITH_ONE
    if any(one.command.uses_lto for one in compiles):
        return None
    kinds = {(one.compiler, one.command.level): one for one in compiles}
    return WITHOUT_ONE if all(map(_plainly_has_none, kinds.values())) else None


def _plainly_has_none(one: Recorded) -> bool:
    argv = [one.compiler.path, *one.command.source_flags(), "-###", "-c", "-x", "c", os.devnull]
    return "-mframe-pointer=none" in run(argv, _TIME_LIMIT, one.step.directory).output
