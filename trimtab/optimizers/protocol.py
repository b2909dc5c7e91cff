"""What the pipeline knows of an optimizer. It calls the methods in the order in which they stand here."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.build.units import Unit
from trimtab.execution.budget import Budget
from trimtab.execution.compiled import Compiled
from trimtab.optimizers.program import Program
from trimtab.runtime.inference.policy import Policy


@dataclasses.dataclass(frozen=True)
class Baseline:
    """What every optimizer starts from."""

    units: Mapping[str, Unit]
    """Those that may be advised, by name."""
    plain: Program
    """The build as it stands."""
    default: Program
    """With the published flags and the compiler's own decisions, traced where the compiler is clang."""
    published: Mapping[str, Compiled]
    """What the launcher makes of each unit that it advises today."""
    foreign: frozenset[str] = frozenset()
    """The names of other selections' modules. What is stored about them must stay."""
    is_linked: bool = False
    """Whether there is a link command."""

    @property
    def clang_units(self) -> dict[str, Unit]:
        return {name: unit for name, unit in self.units.items() if unit.compiler.is_clang}


@dataclasses.dataclass(frozen=True)
class Played:
    """What came of one round."""

    program: Program
    saved_on_top: int = 0
    """Bytes that have been found so far, but that show in a program only after `finish`."""
    gain: float | None = None
    """By the round's own objective, where that is not the program's size."""
    rewards: Mapping[str, float] = dataclasses.field(default_factory=dict)
    gate: Mapping[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class TriedPolicy:
    problem: str
    policy: Policy
    program: Program | None
    """What it makes of the code with no search. None if that is known to lose to the compiler."""


class Turn(abc.ABC):
    """One problem's share of a run."""

    @abc.abstractmethod
    def next_round(self, program: Program) -> str | None:
        """The kind of round to play, or None to end the turn."""

    @abc.abstractmethod
    def play(self, kind: str, number: int, program: Program) -> Played:
        """Play one round, and save what a run that was killed would need to go on from here."""


class NoTurn(Turn):
    def next_round(self, program: Program) -> None:
        return None

    def play(self, kind: str, number: int, program: Program) -> Played:
        return Played(program)


class Optimizer(abc.ABC):
    """Proposes advice of one kind, and owns its state. Only `shares` and `turn` have no default."""

    @property
    @abc.abstractmethod
    def shares(self) -> Mapping[str, float]:
        """The problems that it can take a turn at, each with its weight in the budget."""

    def resume(self, program: Program, budget: Budget) -> Program:
        """Bring in the stored advice that other optimizers are to build on."""
        return program

    def finishing_seconds(self, problems: Sequence[str]) -> float:
        """The time to keep for `finish`, in a run that has turns at these problems."""
        return 0.0

    @abc.abstractmethod
    def turn(self, problem: str, program: Program, budget: Budget) -> Turn: ...

    @property
    def finishing_round(self) -> str | None:
        """The kind of round that `finish` is to be reported as, if any."""
        return None

    def finish(self, program: Program, budget: Budget) -> Program:
        """Put its advice on a program that the optimizers before it have finished, whether or not it had a turn.

        It may be called again with a fallback of theirs, so it saves nothing.
        """
        return program

    def fallbacks(self, program: Program, budget: Budget) -> Iterator[Program]:
        """What to try in turn, if what `finish` made of this program is rejected."""
        return iter(())

    def tried_policies(self) -> Sequence[TriedPolicy]:
        """Those that could answer for new code."""
        return ()

    def keep(self, program: Program) -> Sequence[Path]:
        """Store this program's advice as where the next run starts. Returns the best-trajectory files."""
        return ()
