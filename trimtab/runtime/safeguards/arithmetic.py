"""Whether other flags or other inlining could change what a source's floating-point arithmetic gives.

A compiler may fuse a multiplication and an addition, which rounds once and not twice. Which ones it fuses depends on
nearly every pass.
"""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.commands.command import Command, words_of
from trimtab.runtime.files import cache_folder, digest, read_json, write_json
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run
from trimtab.runtime.safeguards.source_text import SourceText

NO_FUSING = "-ffp-contract=off"
_TIME_LIMIT = 60
_BEARS_ON_IT = re.compile(r"-m(?!llvm).*|--?target.*|-std=.*|-ansi|-ffp-.*|-f.*math.*|-fexcess-precision=.*|--config.*")
_SAMPLE = """
float narrow(float a, float b, float c) { return a * b + c; }
double wide(double a, double b, double c) { return a * b + c; }
#if __FLT_EVAL_METHOD__ == 2
int has_excess_precision;
#endif
"""


def may_fuse(command: Command, compiler: Compiler, text: SourceText) -> bool:
    return text.has_floating_point and has_fused_instructions(command, compiler, text)


def has_fused_instructions(command: Command, compiler: Compiler, text: SourceText) -> bool:
    """Whether the compile may use any."""
    return _target_arithmetic(command, compiler)[0] or (text.chooses_its_target and not forbids_fusing(command))


def has_excess_precision(command: Command, compiler: Compiler, text: SourceText) -> bool:
    """With x87's registers, a result depends on when a value is spilt."""
    return text.has_floating_point and _target_arithmetic(command, compiler)[1]


def forbids_fusing(command: Command) -> bool:
    return command.last(r"-ffp-contract=.*") == NO_FUSING


def fuses_across_statements(command: Command, compiler: Compiler) -> bool:
    """Clang by default fuses only what one expression has, which inlining does not change."""
    asks_for_it = command.last(r"-ffp-contract=fast.*|-ffp-model=(fast|aggressive)|-ffast-math")
    return compiler.toolchain.fuses_across_statements or bool(asks_for_it)


def _target_arithmetic(command: Command, compiler: Compiler) -> tuple[bool, bool]:
    flags = words_of(option for option in command.options if _BEARS_ON_IT.fullmatch("".join(option)))
    return _probed(compiler, "c++" if command.is_cxx else "c", *flags)


@functools.cache
def _probed(compiler: Compiler, language: str, *flags: str) -> tuple[bool, bool]:
    """Whether these flags let the compiler fuse, and whether they give excess precision."""
    note = cache_folder() / "arithmetic" / digest(compiler.identity, _SAMPLE, language, *flags)
    with contextlib.suppress(UserError, TypeError, ValueError):
        fuses, is_excessive = read_json(note)
        return fuses, is_excessive
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        (sample := Path(scratch, "sample")).write_text(_SAMPLE)
        argv = [compiler.path, *flags, "-O2", "-w", "-S", "-x", language, str(sample), "-o", "-"]
        own, unfused = (run([*argv, *more], _TIME_LIMIT) for more in ([], [NO_FUSING]))
    if own.status or unfused.status:
        return True, False
    found = own.output != unfused.output, "has_excess_precision" in own.output
    with contextlib.suppress(OSError):
        write_json(note, found)
    return found
