"""Whether the frame pointer may be chosen function by function."""

import functools
import os
import re
from collections.abc import Sequence

from trimtab.build.link_options import FRAME_POINTER, OPTIONS, Options
from trimtab.build.recorded import Recorded
from trimtab.runtime.code_generation import WITH_FRAME_POINTER, WITHOUT_FRAME_POINTER
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run

_TIME_LIMIT = 30


def opposite_attribute(compiles: Sequence[Recorded], options: Options) -> str | None:
    """A function may gain a frame pointer, but loses only one that our own option gave it.

    It loses none in a build's own LTO. There the link cannot tell that a compile has since come to ask for one, whereas
    such a compile no longer follows its rule, and so stays out of the LTO that we turned on.
    """
    if any(one.command.last(OPTIONS[FRAME_POINTER].unless) for one in compiles):
        return None
    kinds = {(one.compiler, one.command.level): one for one in compiles}.values()
    if not all(_has_none(one.compiler, tuple(one.command.source_flags()), one.step.directory) for one in kinds):
        return None
    if FRAME_POINTER not in options:
        return WITH_FRAME_POINTER
    return None if any(one.command.uses_lto for one in compiles) else WITHOUT_FRAME_POINTER


def attribute_for_module(compiler: Compiler, flags: Sequence[str]) -> str | None:
    """A module's functions may only gain one, and only if its command leaves that open."""
    is_open = not any(re.fullmatch(OPTIONS[FRAME_POINTER].unless, flag) for flag in flags)
    return WITH_FRAME_POINTER if is_open and _has_none(compiler, tuple(flags)) else None


@functools.cache
def _has_none(compiler: Compiler, flags: tuple[str, ...], directory: str | None = None) -> bool:
    printed = run([compiler.path, *flags, "-###", "-c", "-x", "c", os.devnull], _TIME_LIMIT, directory).output
    return re.findall(r"-mframe-pointer=([\w-]+)", printed)[-1:] == ["none"]
