"""The ways to answer an episode's questions, whatever the problem.

The launcher imports this file, and most of its compiles only replay, so NumPy loads when a policy is needed.
"""

from __future__ import annotations

import dataclasses
import functools
import random
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from trimtab.runtime.questions.layout import Action, Decide, Layout

if TYPE_CHECKING:
    from trimtab.runtime.inference.policy import Policy

_CALLEE_SIZES = ("call_penalty", "unsimplified_common_instructions")


class Advisor(Protocol):
    def start(self, layout: Layout) -> Decide:
        """Begin one episode."""


@dataclasses.dataclass(frozen=True)
class Default:
    """The compiler's own decision."""

    def start(self, layout: Layout) -> Decide:
        return layout.default


@dataclasses.dataclass(frozen=True)
class Greedy:
    """A policy's best-scored action."""

    policy: Policy | Path

    @functools.cached_property
    def loaded(self) -> Policy:
        from trimtab.runtime.inference.policy import Policy

        return Policy.load(self.policy) if isinstance(self.policy, Path) else self.policy

    def start(self, layout: Layout) -> Decide:
        return layout.greedy(self.loaded)


@dataclasses.dataclass(frozen=True)
class Cautious(Greedy):
    """The same for inlining, except that the compiler decides on a callee larger than 99% of those in training.

    The policy sees a feature's rank, and so cannot tell a large function from an enormous one.
    """

    def start(self, layout: Layout) -> Decide:
        policy, by_policy = self.loaded, super().start(layout)
        known = (name for name in _CALLEE_SIZES if name in layout.features)
        limits = {layout.features.index(name): float(policy.edges[policy.features.index(name), -2]) for name in known}

        def decide(observation: bytes) -> Action:
            row = memoryview(observation).cast("q")
            is_unfamiliar = any(row[index] > limit for index, limit in limits.items())
            return layout.default(observation) if is_unfamiliar else by_policy(observation)

        return decide


@dataclasses.dataclass(frozen=True)
class Explore:
    """A draw from a policy's distribution or, given `epsilon`, its best action with that share of arbitrary ones."""

    policy: Policy
    seed: int
    epsilon: float | None = None

    def start(self, layout: Layout) -> Decide:
        chance, epsilon = random.Random(self.seed), self.epsilon
        if epsilon is None:
            return layout.sampled(self.policy, chance)
        best = layout.greedy(self.policy)
        return lambda asked: layout.arbitrary(asked, chance) if chance.random() < epsilon else best(asked)


class Trajectory(NamedTuple):
    actions: Sequence[Action]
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

    def covers(self, observations: Sequence[bytes]) -> bool:
        """Whether one trajectory had the answers to all these questions about inlining."""
        asked = list(map(checksum, observations))
        return not asked or any(list(known.checksums or ())[: len(asked)] == asked for known in self.trajectories)

    def start(self, layout: Layout) -> Decide:
        fitting, step = list(self.trajectories), 0
        fallback: Decide | None = None

        def decide(observation: bytes) -> Action:
            nonlocal fitting, step, fallback
            asked = layout.checksum(observation)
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


class Occurrences(dict[int, int]):
    """Names each question of an episode by its checksum, and by how often that has come up before."""

    def name(self, asked: int) -> int:
        self[asked] = self.get(asked, 0) + 1
        return self[asked] << 32 | asked


@dataclasses.dataclass(frozen=True)
class Depart:
    """The default, except at some questions. Unlike a replay, it keeps its meaning when earlier answers change."""

    departures: Mapping[int, Action]
    """By the name that `Occurrences` gives."""
    varied: frozenset[int] = frozenset()
    """The steps at which to try something else: the default in place of a departure, or any action."""
    seed: int = 0

    def start(self, layout: Layout) -> Decide:
        seen, step, chance = Occurrences(), -1, random.Random(self.seed) if self.varied else None

        def decide(observation: bytes) -> Action:
            nonlocal step
            step += 1
            known = self.departures.get(seen.name(layout.checksum(observation))) if self.departures else None
            if chance and step in self.varied:
                undo = known is not None and chance.random() < 0.5
                return layout.default(observation) if undo else layout.arbitrary(observation, chance)
            return layout.default(observation) if known is None else known

        return decide


class Diverged(Exception):
    """The compiler asked something for which there is no advice."""


@dataclasses.dataclass(frozen=True)
class Refuse:
    """Ends the compile, so that it can be repeated with the compiler deciding for itself."""

    def start(self, layout: Layout) -> Decide:
        raise Diverged
