"""The ways to answer a compile's questions.

The launcher imports this file, and most of its compiles only replay, so NumPy loads when a policy is needed.
"""

import dataclasses
import math
import random
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from trimtab.problems.inlining import Layout

if TYPE_CHECKING:
    from trimtab.policy.policy import Policy

Decide = Callable[[bytes], int]
"""From an observation to an action."""


class Advisor(Protocol):
    def start(self, layout: Layout) -> Decide:
        """Begin one compile."""


@dataclasses.dataclass(frozen=True)
class Default:
    """The compiler's own decision."""

    def start(self, layout: Layout) -> Decide:
        return layout.default


@dataclasses.dataclass(frozen=True)
class Greedy:
    """A policy's best-scored action."""

    policy: "Policy | Path"

    def start(self, layout: Layout) -> Decide:
        from trimtab.policy.policy import Policy, Scorer

        policy = Policy.load(self.policy) if isinstance(self.policy, Path) else self.policy
        score = Scorer(policy, layout.features)

        def decide(observation: bytes) -> int:
            leave, inline = score(observation)
            return 1 if inline > leave else 0

        return decide


@dataclasses.dataclass(frozen=True)
class Explore:
    """A draw from a policy's distribution or, given `epsilon`, its best action with that share of coin flips."""

    policy: "Policy"
    seed: int
    epsilon: float | None = None

    def start(self, layout: Layout) -> Decide:
        from trimtab.policy.policy import Scorer

        score, draw = Scorer(self.policy, layout.features), random.Random(self.seed).random

        def decide(observation: bytes) -> int:
            leave, inline = score(observation)
            if self.epsilon is None:
                return int(draw() < 0.5 + 0.5 * math.tanh((inline - leave) / 2))
            return int(draw() < 0.5 if draw() < self.epsilon else inline > leave)

        return decide


class Trajectory(NamedTuple):
    actions: Sequence[int]
    checksums: Sequence[int] | None = None
    """Of each question, where they are known."""


def checksum(observation: bytes) -> int:
    return zlib.crc32(observation)


@dataclasses.dataclass(frozen=True)
class Replay:
    """Recorded actions, for as long as the compiler asks the recorded questions, and then another advisor's.

    Of several trajectories, the first that still fits is followed.
    """

    trajectories: Sequence[Trajectory]
    otherwise: Advisor = dataclasses.field(default_factory=Default)

    def start(self, layout: Layout) -> Decide:
        fitting, step = list(self.trajectories), 0
        fallback: Decide | None = None

        def decide(observation: bytes) -> int:
            nonlocal fitting, step, fallback
            asked = checksum(observation)
            fitting = [
                known
                for known in fitting
                if step < len(known.actions) and (known.checksums is None or known.checksums[step] == asked)
            ]
            if not fitting:
                fallback = fallback or self.otherwise.start(layout)
                return fallback(observation)
            step += 1
            return fitting[0].actions[step - 1]

        return decide
