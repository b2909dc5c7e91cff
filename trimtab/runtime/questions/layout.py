"""What every problem provides. The launcher imports the problems, so they load NumPy only to run a policy."""

import abc
import random
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.runtime.inference.policy import Policy

Action = float
"""A whole number, where the problem is a choice."""

Decide = Callable[[bytes], Action]
"""From an observation to an action."""


def llvm_flags(*options: str) -> list[str]:
    return [word for option in options for word in ("-mllvm", option)]


class Layout(abc.ABC):
    """Reads one problem's observations, as one compiler lays them out."""

    features: tuple[str, ...]

    def checksum(self, observation: bytes) -> int:
        """Tells the question from others, and is the same in every compile that asks it."""
        return zlib.crc32(observation)

    @abc.abstractmethod
    def default(self, observation: bytes) -> Action:
        """The compiler's own decision, or a guess at it where the compiler does not tell."""

    @abc.abstractmethod
    def greedy(self, policy: "Policy") -> Decide:
        """The policy's best action."""

    @abc.abstractmethod
    def sampled(self, policy: "Policy", chance: random.Random) -> Decide:
        """A draw from the policy's distribution."""

    @abc.abstractmethod
    def arbitrary(self, observation: bytes, chance: random.Random) -> Action:
        """A draw that no policy steers."""
