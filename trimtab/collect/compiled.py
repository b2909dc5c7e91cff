"""What compiles give."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import Episode, trajectory_digest
from trimtab.collect.functions import Function
from trimtab.objects.atoms import ObjectGraph
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Replay, Trajectory
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.files import digest
from trimtab.runtime.questions.inlining import DEFAULT

PLAIN = "plain"
"""The label of a compile without advice."""


def inlining_label(actions: Sequence[float] | NDArray[Any], flags: Sequence[str]) -> str:
    return digest(trajectory_digest(actions), *flags) if flags else trajectory_digest(actions)


def passes_label(inlining: str, generation: CodeGeneration) -> str:
    return digest(inlining, repr(generation)) if generation else inlining


@dataclasses.dataclass(frozen=True, eq=False)
class Compiled:
    """An object, with the advice that gave it."""

    object_code: bytes
    graph: ObjectGraph
    episode: Episode
    """Of inlining."""
    functions: Mapping[str, Function] = dataclasses.field(default_factory=dict)
    """Empty if the compiler allocated registers by itself."""
    flags: tuple[str, ...] = ()
    is_plain: bool = False
    breach: str | None = None
    """The safeguard that the advice asked for would have broken. The compiler then decided by itself."""
    generation: CodeGeneration = dataclasses.field(default_factory=CodeGeneration)

    @functools.cached_property
    def inlining_label(self) -> str:
        return inlining_label(self.episode.actions, self.flags)

    @functools.cached_property
    def passes_label(self) -> str:
        """Names the advice as far as register allocation."""
        return passes_label(self.inlining_label, self.generation)

    @functools.cached_property
    def label(self) -> str:
        """Names all the advice that the compile got."""
        if self.is_plain:
            return PLAIN
        allocation = (
            part
            for name, function in self.functions.items()
            for problem, trajectory in sorted(function.trajectories.items())
            for part in (name, problem, np.asarray(trajectory.actions, float).tobytes())
        )
        return digest(self.passes_label, *allocation) if self.functions else self.passes_label

    @property
    def is_traced(self) -> bool:
        """Whether its episode names the calls."""
        return "site" in self.episode.extras

    @property
    def departs(self) -> bool:
        """Whether any of its inlining decisions is not the compiler's own."""
        return bool(len(self.episode) and (self.episode.actions != self.episode.column(DEFAULT)).any())

    def inlining_advice(self) -> Advice:
        """What repeats its flags and its inlining."""
        return Advice(self.flags, Replay([Trajectory(self.episode.actions.tolist())]))

    def passes_advice(self) -> Advice:
        """What repeats it as far as register allocation."""
        return dataclasses.replace(self.inlining_advice(), generation=self.generation)


@dataclasses.dataclass(frozen=True, eq=False)
class Size:
    """All that a trial needs to know of a compile, and little enough to keep thousands of."""

    graph: ObjectGraph
    file_bytes: int
    digest: str
    breach: str | None = None
