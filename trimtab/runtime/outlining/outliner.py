"""Outline one file of assembly."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.elf import Elf
from trimtab.runtime.outlining.choice import choose_runs
from trimtab.runtime.outlining.dialect import LITERAL, Dialect
from trimtab.runtime.outlining.functions import OutlinableFunction, StepCode, read_function
from trimtab.runtime.outlining.listing import Declarations, Line, function_extents, is_ordinary_code, read_lines
from trimtab.runtime.outlining.riscv import RiscVDialect
from trimtab.runtime.outlining.stubs import Stubs
from trimtab.runtime.outlining.thumb import ThumbDialect
from trimtab.runtime.sizes.measure import source_name

STUBS_FOLLOW = ".Lstubs:"
_CHANGES_WHAT_WORDS_MEAN = re.compile(r"^[^\"\n]*\.(macro|req|include|if\w*|rept|irpc?)\s", re.MULTILINE)
_GIVES_AWAY_AN_ADDRESS = {
    ".word",
    ".global",
    ".globl",
    ".weak",
    ".set",
    ".thumb_set",
    "la",
    "lla",
    "lui",
    "movw",
    "adr",
}
_SETS_THE_TARGET = (".cpu", ".arch", ".arch_extension", ".fpu", ".attribute")

Assemble = Callable[[str], bytes]
"""Gives the object for some text. Raises CompileError."""


def outlined(assembly: str, assemble: Assemble, left_alone: Collection[str] = ()) -> str:
    """The same text if there is nothing to gain. `left_alone` names functions."""
    kind = next((kind for kind in (ThumbDialect, RiscVDialect) if kind.is_target_of(assembly)), None)
    if kind is None or OUTLINED in assembly or _CHANGES_WHAT_WORDS_MEAN.search(assembly):
        return assembly
    lines = read_lines(assembly, kind.COMMENT_SIGN)
    dialect = kind(Declarations.of(lines))
    functions = list(_functions(lines, dialect, frozenset(left_alone)))
    stretches = [stretch for function in functions for stretch in function.stretches]
    sizes = _sizes_of(sorted({step.code for steps in stretches for step in steps}), lines, dialect, assemble)
    if not (runs := choose_runs(stretches, sizes)):
        return assembly
    stubs = Stubs(runs, dialect, sizes)
    edits = {place: "" for run in runs for step in run for place in step.lines}
    edits |= dict(edit for function in functions for edit in function.pools.edits(edits))
    # In the last instruction's place, the call has the line and the frame that a backtrace through it needs.
    edits |= {run[-1].lines[-1]: f"\t{dialect.CALL}\t{stubs.name_for(run)}" for run in runs}
    has_own_sections = all(lines[place].section != ".text" for place in edits)
    appended = _with_frames(list(stubs.statements()), lines, dialect, has_own_sections=has_own_sections)
    edited = (edits.get(place, line.text) for place, line in enumerate(lines))
    return "\n".join([*edited, STUBS_FOLLOW, *(text if text.endswith(":") else f"\t{text}" for text in appended), ""])


def _functions(lines: Sequence[Line], dialect: Dialect, left_alone: frozenset[str]) -> Iterator[OutlinableFunction]:
    """One with no direct call may be copied to RAM by whoever can take its address, and must then still have none."""
    loaded = (line for line in lines if not line.section.startswith(".debug"))
    pointed_to = {name for line in loaded if line.word in _GIVES_AWAY_AN_ADDRESS for name in line.names}
    for name, extent in function_extents(lines):
        if source_name(name) not in left_alone and is_ordinary_code(lines[extent.start].section, name):
            function = read_function(lines, extent, dialect)
            if function and (function.makes_direct_calls or name not in pointed_to):
                yield function


def _sizes_of(
    steps: Sequence[StepCode], lines: Sequence[Line], dialect: Dialect, assemble: Assemble
) -> dict[StepCode, int]:
    """As the assembler encodes them. A call is as long as the linker will leave it."""
    probe = [*dict.fromkeys(line.text for line in lines if line.word in _SETS_THE_TARGET), *dialect.MODE]
    for number, step in enumerate([*steps, ()]):
        probe += [f"at_{number}:", *(moved.text.replace(LITERAL, "[pc, #0]") for moved in step if not moved.size)]
    addresses = {symbol.name: symbol.value for symbol in Elf(assemble("\n".join([*probe, ""]))).symbols}
    return {
        step: step[0].size or addresses[f"at_{number + 1}"] - addresses[f"at_{number}"]
        for number, step in enumerate(steps)
    }


def _with_frames(
    stubs: Sequence[str], lines: Sequence[Line], dialect: Dialect, *, has_own_sections: bool
) -> Iterator[str]:
    """No stub touches the stack pointer or the link register, so one empty record of each kind describes them all."""
    words = [line.word for line in lines]
    opening, closing = [], []
    if ".fnstart" in words:
        can_unwind = words.count(".fnstart") > words.count(".cantunwind")
        opening, closing = [".fnstart"], [".fnend"] if can_unwind else [".cantunwind", ".fnend"]
    if ".cfi_startproc" in words:
        opening, closing = [*opening, ".cfi_startproc"], [".cfi_endproc", *closing]
    yield f'.section\t.text.{OUTLINED}_0,"ax",%progbits' if has_own_sections else ".text"
    yield from (".align\t1", *dialect.MODE, *opening, *stubs, *closing)
