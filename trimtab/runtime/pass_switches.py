"""Switch passes on and off for each function, with a stock LLVM 22.

LLVM numbers each run of an optional pass on a function, and -opt-bisect takes the intervals of those that are to
happen. An edit shifts the numbers. So the compiler is made to print them, and is run again if they have moved.
"""

from __future__ import annotations

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from trimtab.runtime.code_generation import CodeGeneration

OPTION = "-opt-bisect"
_LAST_NUMBER = 2**31 - 1
_EVERYTHING = f"1-{_LAST_NUMBER}"
_MARKER = "no-op-module"
_LEADING_MARKERS = 500
"""If an edit delays the added passes by fewer numbers than this, the old intervals switch off only markers."""
_MOST_ATTEMPTS = 6

_PRINTED = re.compile(
    rb"^(?:BISECT: |Function in CSV file at line \d+ does not exist|\S+ \S*note: \S*disable pass \S+ for function).*\n",
    re.MULTILINE,
)
_PASS_RUN = re.compile(r"^BISECT: (?:NOT )?running pass \((\d+)\) (.+?) on (.*)$", re.MULTILINE)
_FIRST_SKIPPED = re.compile(rb"^BISECT: NOT running pass \((\d+)\)", re.MULTILINE)
_FIRST_OF_OURS = re.compile(
    rb"^BISECT: [^(\n]*\((\d+)\) (?:%b on |.* on (?:function \(|loop$))" % _MARKER.encode(), re.MULTILINE
)

Value = TypeVar("Value")


def without_chatter(log: bytes) -> bytes:
    """What the compiler would have printed with no passes switched and no attributes set."""
    return _PRINTED.sub(b"", log)


@dataclasses.dataclass(frozen=True)
class Numbering:
    """The numbers of one run. Those before `first` belong to the compiler's own optimiser."""

    first: int
    added: dict[str, range]
    """Of each function's added passes, in order."""
    generating: dict[str, dict[str, list[int]]]
    """Of the code generator's passes, by pass and function."""
    counts_loops: bool
    """Whether a pass of the code generator has a number for each loop. Other added passes may then shift them."""

    @classmethod
    def read(cls, log: bytes) -> Numbering:
        start = _FIRST_OF_OURS.search(log)
        added: dict[str, range] = {}
        generating: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        markers, counts_loops = 0, False
        on_loops: list[tuple[str, int]] = []  # they name no function, and precede the next pass on theirs
        for digits, name, subject in _PASS_RUN.findall(os.fsdecode(log[start.start() :]) if start else ""):
            number = int(digits)
            if name == _MARKER:
                markers += 1
            elif markers == _LEADING_MARKERS:
                added[subject] = range(added[subject].start if subject in added else number, number + 1)
            elif subject.startswith("function ("):
                function = subject.removeprefix("function (").removesuffix(")")
                for own_name, own_number in (*on_loops, (name, number)):
                    generating[own_name][function].append(own_number)
                on_loops.clear()
            elif subject == "loop":
                on_loops.append((name, number))
                counts_loops = True
        return cls(int(start[1]) if start else _LAST_NUMBER, added, dict(generating), counts_loops)

    def intervals(self, generation: CodeGeneration) -> str:
        """What -opt-bisect needs, so that each function gets its own passes."""
        intervals, low = [], 1
        for skipped in sorted(self._skipped(generation)):
            if low < skipped:
                intervals.append(f"{low}-{skipped - 1}" if low < skipped - 1 else str(low))
            low = skipped + 1
        return ",".join([*intervals, f"{low}-{_LAST_NUMBER}"])

    def _skipped(self, generation: CodeGeneration) -> Iterator[int]:
        users = [set(functions) for passes, functions in generation.added_passes.items() for _ in passes.split(",")]
        for function, numbers in self.added.items():
            yield from (number for number, own in zip(numbers, users) if function not in own)
        for name, functions in generation.skipped_passes.items():
            numbers_of = self.generating.get(name, {})
            yield from (number for function in functions for number in numbers_of.get(function, ()))


@dataclasses.dataclass(frozen=True)
class Switches:
    """How to set up one run of the compiler."""

    generation: CodeGeneration
    intervals: str | None = None
    """None switches nothing."""
    is_survey: bool = False
    """It only finds the numbers, so idle passes stand in for the added ones."""
    is_quiet: bool = False

    @property
    def has_stand_ins(self) -> bool:
        return self.is_survey and bool(self.generation.added_passes)

    def pipeline(self) -> list[str]:
        """What goes between the passes for all functions and the code generator."""
        setting_attributes = ["forceattrs"] if self.generation.attributes else []
        added = [name for passes in self.generation.added_passes for name in passes.split(",")]
        if not added:
            return setting_attributes
        own = ",".join(["no-op-function"] * len(added) if self.is_survey else added)
        return [*setting_attributes, *[_MARKER] * _LEADING_MARKERS, f"function({own})", _MARKER, "verify"]

    def flags(self, scratch: Path) -> list[str]:
        """For clang or lld. They may name files that this writes into `scratch`."""
        options = self.generation.llvm_options(scratch)
        if self.intervals:
            (scratch / "intervals").write_text(f"{OPTION}={self.intervals}")  # too long for a command line
            options += [f"@{scratch / 'intervals'}", *([f"{OPTION}-verbose=false"] if self.is_quiet else [])]
        return [f"-mllvm={option}" for option in options]


@dataclasses.dataclass(frozen=True)
class Attempt(Generic[Value]):
    value: Value
    status: int
    log: bytes


@dataclasses.dataclass(frozen=True)
class Switched(Generic[Value]):
    value: Value
    generation: CodeGeneration
    """What was applied, with the intervals that did it."""
    numbering: Numbering | None = None


def run_switched(
    generation: CodeGeneration, attempt: Callable[[Switches], Attempt[Value]], known: Numbering | None = None
) -> Switched[Value]:
    """Run the compiler until each function has had its own passes, or it fails.

    `known` is the numbering of an earlier run on the very same code, with as many added passes.
    """
    if not generation.switches_passes:
        return Switched(attempt(Switches(generation)).value, generation)
    intervals = known.intervals(generation) if known else generation.intervals
    if known and not (known.counts_loops and generation.added_passes):
        value = attempt(Switches(generation, intervals, is_quiet=True)).value
        return Switched(value, dataclasses.replace(generation, intervals=intervals), known)

    has_surveyed = False
    for _ in range(_MOST_ATTEMPTS):
        switches = Switches(generation, intervals or _EVERYTHING, is_survey=not intervals)
        has_surveyed |= switches.is_survey
        attempted = attempt(switches)
        value, status, log = attempted.value, attempted.status, attempted.log
        if status and has_surveyed:
            return Switched(value, generation)
        numbering, first_skipped = Numbering.read(log), _FIRST_SKIPPED.search(log)
        if status or (first_skipped and int(first_skipped[1]) < numbering.first):
            intervals = ""  # the compiler's own passes were hit, so the numbers after them mean nothing
        elif (intervals := numbering.intervals(generation)) == switches.intervals and not switches.has_stand_ins:
            return Switched(value, dataclasses.replace(generation, intervals=intervals), numbering)
    return run_switched(generation.without_switched_passes(), attempt)
