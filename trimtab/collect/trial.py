"""A trial is one measurement of a unit with some advice.

A unit is made of parts that are compiled apart. Modules have one part each, and an LTO link is a single one.
"""

import dataclasses
import enum
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from trimtab.collect.compiled import Compiled
from trimtab.collect.flag_journal import Outcome
from trimtab.collect.functions import Function, Recording
from trimtab.collect.program import Program
from trimtab.objects.demands import Violation
from trimtab.objects.function_costs import FunctionCost
from trimtab.objects.ir import Call, FunctionIr
from trimtab.runtime.advice import Advice

LINK = "link"
"""The name of a link's one part."""
_LACK_WEIGHT = 8
"""A byte in a region that overflows counts for much more than another."""


class Detail(enum.StrEnum):
    """What a search wants to know. A unit may tell more."""

    SIZE = "size"
    WHOLE = "whole"
    """Also its functions, and the questions that the compiler asked about calls."""
    ATOMS = "atoms"
    """Its atoms, with no regard to the limits: it mixes many moves, each of which is to be judged alone."""
    SLICE = "slice"
    """Only what each call of its slice would save, by itself, in the caller."""
    FUNCTIONS = "functions"
    """Only what each function costs, with the outliner off, since that mixes their bytes."""
    OUTLINED_FUNCTIONS = "outlined functions"
    ALLOCATION = "allocation"
    """Only what register allocation made of each function."""
    OUTCOME = "outcome"
    """Only what its `flags` give, by the objective of `trimtab flags`."""
    ESTIMATED_OUTCOME = "estimated outcome"


class Proposal(NamedTuple):
    """Trials that can run side by side."""

    advice: Sequence[Advice]
    detail: Detail = Detail.SIZE
    recordings: Mapping[str, Recording] = MappingProxyType({})
    """By part, what to bring back about register allocation."""
    slices: Sequence[Sequence[Call]] = ()
    """One for each advice, with the calls to inline."""
    is_sample: bool = False
    """Whether the gate may go on without its slowest parts."""
    base: "Trial | None" = None
    """What the parts are like that it does not change. The loop fills in the best so far."""


class State(enum.StrEnum):
    MEASURED = "measured"
    FAILED = "failed"
    CUT = "cut"
    """By the gate or the budget, or lost to an outage. That says nothing about its advice."""


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    advice: Advice
    """As it was applied."""
    state: State = State.MEASURED
    size: int = 0
    lack: int = 0
    """The bytes by which its regions overflow."""
    violation: Violation | None = None
    functions: Mapping[str, FunctionCost] = dataclasses.field(default_factory=dict)
    groups: Sequence[Sequence[str]] = ()
    """The functions that may have advice of their own. Those of one group are folded, and must stay alike."""
    program: Program | None = None
    """Its parts' atoms and episodes, if it has any to tell. Of several parts, it has the new compiles that gain."""
    bitcode: bytes = b""
    """Of a full LTO link, after inlining. Trials of its functions and of slices start from that."""
    ir: Mapping[str, FunctionIr] = dataclasses.field(default_factory=dict)
    """Of the functions in that bitcode, if the trial is a whole one."""
    saved_by_call: Mapping[Call, int] = dataclasses.field(default_factory=dict)
    made: Mapping[str, Compiled] = dataclasses.field(default_factory=dict)
    """All its new compiles, where it has several parts."""
    missing: frozenset[str] = frozenset()
    """The parts whose compiles failed or were cut."""
    allocations: Mapping[str, Mapping[str, Function]] = dataclasses.field(default_factory=dict)
    """By part and function."""
    outcome: Outcome | None = None
    failure: str = ""

    @classmethod
    def of(cls, program: Program) -> "Trial":
        """The costs of parts add up, so any choice of their compiles is known with no measurement."""
        return cls(program.shared_advice(), size=program.size, program=program)

    @property
    def parts(self) -> Program:
        """Of a trial that is known to have them."""
        assert self.program
        return self.program

    def improved_by(self, compiles: Mapping[str, Compiled]) -> "Trial":
        improved = self.parts.improved_by(compiles)
        return self if improved is self.program else Trial.of(improved)

    @property
    def is_measured(self) -> bool:
        return self.state is State.MEASURED

    @property
    def is_sound(self) -> bool:
        return self.is_measured and not self.violation

    @property
    def cost(self) -> float:
        """What every search makes least."""
        if not self.is_measured:
            return math.inf
        return self.size + _LACK_WEIGHT * self.lack + (self.violation.penalty(self.size) if self.violation else 0)


def cheapest(*trials: Trial) -> Trial:
    """The first wins a tie."""
    return min(trials, key=lambda trial: trial.cost)
