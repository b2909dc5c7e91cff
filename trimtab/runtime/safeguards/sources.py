"""The reasons to keep a source that its command and its text give, whatever the result and the link."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from trimtab.runtime.commands.command import SIZE_LEVELS, Command
from trimtab.runtime.probe import Compiler
from trimtab.runtime.safeguards import arithmetic, timing
from trimtab.runtime.safeguards.kept import (
    BEHAVIOUR,
    CONTRACTION,
    NO_ADVICE,
    NO_FLAGS,
    TIMING,
    Kept,
    in_force,
    named_to_keep,
)
from trimtab.runtime.safeguards.source_text import SourceText

PIN_OF_THE_LEVEL = "-U__OPTIMIZE_SIZE__"


def reasons_in_text(command: Command, compiler: Compiler, text: SourceText) -> Iterator[Kept]:
    yield from text.reasons_to_keep()
    if timing.defines_such_code(text.own):
        yield Kept(NO_ADVICE, TIMING, "it has code that presents itself as constant-time")
    if arithmetic.has_excess_precision(command, compiler, text):
        yield Kept(
            NO_ADVICE, CONTRACTION, "its arithmetic has excess precision, which other code would round otherwise"
        )


def pins_of_the_level(command: Command, text: SourceText, directory: str) -> list[str]:
    """Flags with which its headers read at a level for size as they do now. Empty if they do in any case."""
    if command.level in SIZE_LEVELS or not text.headers_ask_for_the_level(directory, command.inputs[0]):
        return []
    return [PIN_OF_THE_LEVEL, *(["-U__OPTIMIZE__", "-D__NO_INLINE__=1"] if command.level == "-O0" else [])]


def reasons_in_path(source: str, keep: Sequence[str]) -> list[Kept]:
    """They can change while the source does not."""
    return [*named_to_keep(source, keep), *timing.kept_for_its_folder(source)]


def why_module_is_kept(
    command: Command, compiler: Compiler, text: SourceText, directory: str, keep: Sequence[str], lifted: Collection[str]
) -> str | None:
    """For advice that goes into the build's own object, where no link is seen. GCC's is all flags."""
    source = os.path.normpath(Path(directory, command.inputs[0]).absolute())
    reasons = [*reasons_in_path(source, keep), *reasons_in_text(command, compiler, text)]
    if arithmetic.fuses_across_statements(command, compiler) and arithmetic.may_fuse(command, compiler, text):
        reasons.append(Kept(NO_ADVICE, CONTRACTION, "the compiler may fuse its multiplications and additions"))
    if compiler.toolchain.is_tuned_by_flags and pins_of_the_level(command, text, directory):
        reasons.append(Kept(NO_FLAGS, BEHAVIOUR, "one of its headers declares other things at another level"))
    kept = in_force(reasons, lifted)
    return (
        kept.reason
        if kept and kept.extent >= (NO_FLAGS if compiler.toolchain.is_tuned_by_flags else NO_ADVICE)
        else None
    )
