"""Have a bare GNU ld take GCC's LTO objects, as it does when GCC's driver runs it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.runtime.process import PATIENT_SECONDS, run


@functools.cache
def part_of(compiler: str, question: str) -> str:
    return run([compiler, question], PATIENT_SECONDS).output.strip()


class LtoPlugin(NamedTuple):
    compiler: str
    flags: Sequence[str]
    """For generating the code, as a driver's link would have them."""

    def added_to(self, argv: Sequence[str], scratch: Path) -> list[str]:
        """The plugin learns of the compiler and its flags from the environment, where each flag must be quoted."""
        linker, *arguments = argv
        quoted = " ".join("'{}'".format(flag.replace("'", "'\\''")) for flag in self.flags)
        return [
            *("env", f"COLLECT_GCC={self.compiler}", f"COLLECT_GCC_OPTIONS={quoted}", linker),
            *("-plugin", part_of(self.compiler, "-print-file-name=liblto_plugin.so")),
            f"-plugin-opt={part_of(self.compiler, '-print-prog-name=lto-wrapper')}",
            f"-plugin-opt=-fresolution={scratch / 'resolution'}",
            *arguments,
        ]
