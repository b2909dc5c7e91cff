"""Inlining: for each call site, 1 to inline it or 0 to leave it."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.runtime.questions.layout import Action, Decide, Layout, llvm_flags

if TYPE_CHECKING:
    from trimtab.runtime.inference.policy import Policy

NAME = "inlining"
ACTION = "inlining_decision"
DEFAULT = "inlining_default"
IDENTIFIER = "default"
"""A module has one inlining trajectory, stored under this name."""

_ADVICE = ((0).to_bytes(8, "little"), (1).to_bytes(8, "little"))

DEFAULT_SLOTS = (DEFAULT, "callee_basic_block_count")
"""Where a compiler may put its own decision. Clang 19 writes it over the callee's block count."""

IS_CXX = "module_is_cxx"
"""A feature of our own. Clang's cannot tell a template, which goes away once it is inlined, from an external
function, which stays. In C++ most callees are of the first kind, and in C none are."""

MODULE_WIDE = ("node_count", "edge_count")
"""Features that move with every decision in the module. Policies ignore them, which keeps a change local."""


def channel_flags(base: Path) -> list[str]:
    return llvm_flags(
        "-enable-ml-inliner=release",
        f"-inliner-interactive-channel-base={base}",
        "-inliner-interactive-include-default",
        # Clang stops asking, and inlining, once a module has doubled. Its own decisions can go past that.
        "-ml-advisor-size-increase-threshold=20",
    )


class Inlining(Layout):
    """Turns one compile's raw observations into ours: the default where it belongs, and the language added."""

    def __init__(self, features: Sequence[str], default_slot: str, is_cxx: bool) -> None:
        self.features = (*features, IS_CXX)
        self._language = int(is_cxx).to_bytes(8, "little")
        self._slot = self.features.index(default_slot)
        self._default = self.features.index(DEFAULT)
        self._conditional = self.features.index("callee_conditionally_executed_blocks")

    def observe(self, raw: bytes) -> bytes:
        if self._slot == self._default:
            return raw + self._language
        row = memoryview(bytearray(raw + self._language)).cast("q")
        row[self._default] = row[self._slot]
        row[self._slot] = 1 + row[self._conditional]  # the true count is lost, and this is close to it
        return row.tobytes()

    def default(self, observation: bytes) -> int:
        return 1 if observation[8 * self._default] else 0

    def advice(self, action: Action) -> bytes:
        return _ADVICE[1 if action else 0]

    def arbitrary(self, observation: bytes, chance: random.Random) -> Action:
        return chance.getrandbits(1)

    def greedy(self, policy: "Policy") -> Decide:
        from trimtab.runtime.inference.policy import Scorer

        score = Scorer(policy, self.features)

        def decide(observation: bytes) -> Action:
            leave, inline = score(observation)
            return 1 if inline > leave else 0

        return decide

    def sampled(self, policy: "Policy", chance: random.Random) -> Decide:
        from trimtab.runtime.inference.policy import Scorer

        score, draw = Scorer(policy, self.features), chance.random

        def decide(observation: bytes) -> Action:
            leave, inline = score(observation)
            return int(draw() < 0.5 + 0.5 * math.tanh((inline - leave) / 2))

        return decide
