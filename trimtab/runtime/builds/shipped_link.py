"""Link with the shipped advice. No run has measured that on this program, so a plain link comes first."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from pathlib import Path

from trimtab.runtime import inherited
from trimtab.runtime.account import PLAIN, POLICY
from trimtab.runtime.builds.apply import LINK_TIME_LIMIT, BuildCommand
from trimtab.runtime.builds.rules import Lto, Rule
from trimtab.runtime.builds.shipped import ShippedLink
from trimtab.runtime.commands.command import with_flags
from trimtab.runtime.commands.links import for_linker, link_output
from trimtab.runtime.elf import Elf
from trimtab.runtime.environment import WORKSPACE
from trimtab.runtime.process import run
from trimtab.runtime.sizes.measure import loadable_of

_NO_SIDE_FILES = f"-Map={os.devnull}", f"--dependency-file={os.devnull}"
_WITH_SYMBOLS = "--strip-debug", "--discard-locals"
"""They override -s and -x, so that a stripped program gets the same code as one that is not."""


def link_unless_larger(step: BuildCommand, shipped: ShippedLink, default_slot: str) -> int | None:
    """Gives the status, or None if the command is to be run as it is after all."""
    output = Path(link_output(step.command))
    if (plain := _link_plainly(step, output.name)) is None:
        step.account.tell(PLAIN, "it does not link")
        return None
    advice = shipped.advice(plain)
    lto = Lto("full", default_slot, shipped.program.is_cxx).advised(advice)
    rule = Rule(None, str(output), step.compiler.identity, (), lto=lto)
    with inherited.held_back(1) as printed, inherited.held_back(2) as diagnostics:
        status, outcome = dataclasses.replace(step, advisor=advice.inlining).follow(rule)
    if not outcome.left_alone and loadable_of(Elf(output.read_bytes())) > loadable_of(plain):
        step.account.tell(PLAIN, "the shipped advice would not make this program smaller")
        return None
    os.write(1, printed.getvalue())
    inherited.print_error(diagnostics.getvalue())
    if outcome.left_alone:
        step.account.tell(PLAIN, outcome.left_alone)
    else:
        step.account.tell(POLICY, f"{WORKSPACE} is not set, so the link gets the shipped advice")
    return status


def _link_plainly(step: BuildCommand, name: str) -> Elf | None:
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, name)
        flags = ["-o", str(output), *for_linker([*_NO_SIDE_FILES, *_WITH_SYMBOLS], is_bare=False)]
        return None if run(with_flags(step.argv, flags), LINK_TIME_LIMIT).status else Elf(output.read_bytes())
