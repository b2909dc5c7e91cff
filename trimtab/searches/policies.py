"""What a search and the training have in common about one problem's policy and model."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.collect.compiled import Compiled
from trimtab.collect.episode import Episode
from trimtab.collect.program import Program
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.choices import Agent

EXPLORE = "explore"
"""A round that samples episodes for PPO or DQN, or perturbed policies for ES."""
POLICY = "policy"
"""A round that compiles everything with the newest policy."""
PATIENCE = 2
"""For both."""


class TriedPolicy(NamedTuple):
    policy: Policy
    program: Program | None
    """What it makes of the code with no search. None if that is known to lose to the compiler."""


@dataclasses.dataclass
class DecisionModel:
    """Of what a move saves in an LTO link. The search adds what it measures, and later runs fine-tune on that."""

    network: Policy
    lessons: list[Episode] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Policies:
    """Searches read and fill it. The loop stores what they leave here, and trains on it."""

    agent: Agent = Agent.BC
    latest: Policy | None = None
    best: Policy | None = None
    """The one that has done best alone."""
    encoder: Encoder | None = None
    can_train: bool = False
    """Whether episodes of the latest would be trained on at once."""
    compiles: Mapping[str, Compiled] = dataclasses.field(default_factory=dict)
    """What the best makes of each part, as far as that is known."""
    tried: TriedPolicy | None = None
    """The best, once this run has seen what it gives."""
    measured: set[str] = dataclasses.field(default_factory=set)
    """The identities of those that have compiled everything."""
    lessons: list[Episode] = dataclasses.field(default_factory=list)
    first_lessons: list[Episode] = dataclasses.field(default_factory=list)
    """The compiler's own decisions, which are never forgotten."""
    episodes: list[Episode] = dataclasses.field(default_factory=list)

    def untried(self) -> Policy | None:
        return self.latest if self.latest and self.latest.identity not in self.measured else None

    def can_explore(self, room: float) -> bool:
        """An agent learns from episodes of its current weights, and needs time to train and be tried."""
        is_trained = self.latest is not None and not self.latest.is_untrained
        return self.can_train and self.agent is not Agent.BC and is_trained and room > 4

    @staticmethod
    def can_try(room: float) -> bool:
        return room > 1.3
