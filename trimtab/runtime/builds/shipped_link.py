"""Link with the shipped advice. No run has measured that on this program, so a plain link runs beside it."""

from __future__ import annotations

import dataclasses
import os
import subprocess
import tempfile
from pathlib import Path

from trimtab.runtime import inherited
from trimtab.runtime.account import PLAIN, POLICY
from trimtab.runtime.builds.apply import BuildCommand
from trimtab.runtime.builds.rules import Lto, Rule
from trimtab.runtime.builds.shipped import ShippedLink
from trimtab.runtime.commands.command import with_flags
from trimtab.runtime.commands.links import for_linker, link_output
from trimtab.runtime.elf import Elf
from trimtab.runtime.environment import WORKSPACE
from trimtab.runtime.process import tethered
from trimtab.runtime.sizes.measure import loadable_of

_NO_SIDE_FILES = for_linker([f"-Map={os.devnull}", f"--dependency-file={os.devnull}"], is_bare=False)


def link_unless_larger(step: BuildCommand, shipped: ShippedLink, default_slot: str) -> int | None:
    """Gives the status, or None if the command is to be run as it is after all."""
    output = Path(link_output(step.command))
    lto = Lto("full", default_slot, shipped.program.is_cxx).advised(shipped.advice)
    rule = Rule(None, str(output), step.compiler.identity, (), lto=lto)
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        plain_output = Path(scratch, output.name)
        argv = with_flags(step.argv, ["-o", str(plain_output), *_NO_SIDE_FILES])
        with tethered(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as plain:
            with inherited.held_back(1) as printed, inherited.held_back(2) as diagnostics:
                status, outcome = dataclasses.replace(step, advisor=shipped.advice.inlining).follow(rule)
            if not outcome.left_alone and (plain.wait() or _size(output) > _size(plain_output)):
                step.account.tell(PLAIN, "the shipped advice would not make this program smaller")
                return None
    os.write(1, printed.getvalue())
    inherited.print_error(diagnostics.getvalue())
    if outcome.left_alone:
        step.account.tell(PLAIN, outcome.left_alone)
    else:
        step.account.tell(POLICY, f"{WORKSPACE} is not set, so the link gets the shipped advice")
    return status


def _size(program: Path) -> int:
    return loadable_of(Elf(program.read_bytes()))
