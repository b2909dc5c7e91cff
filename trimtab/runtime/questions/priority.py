"""Priority: how early a live range gets its turn for a register. An action is the priority's logarithm to base 2."""

import math
import random
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab.runtime.channel import Header
from trimtab.runtime.questions.allocation import AllocationLayout
from trimtab.runtime.questions.layout import Action, Decide, llvm_flags

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from trimtab.runtime.inference.encoder import Encoder
    from trimtab.runtime.inference.policy import Policy

LOWEST, HIGHEST = 0.0, 31.0
"""Clang truncates a priority to an unsigned 32-bit number."""
CENTRE, SPREAD = 16.0, 4.0
"""A network's two outputs are the action's mean, in these units, and the logarithm of its deviation."""
LOG_SCALES = (-3.0, 2.0)
OPTIONS = _ADVISOR, _CHANNEL = "-regalloc-enable-priority-advisor", "-regalloc-priority-interactive-channel-base"
SPLIT_STAGE = 2
_EXACT = 1 << 15


def _to_action(priority: int) -> Action:
    """LLVM's priority is 8 bits of rank and 24 of size, but advice is a float with 24 bits in all.

    Only the order of priorities matters, so the size is squeezed into 16 bits, exactly if it is below 32,768.
    """
    size = priority & 0xFFFFFF
    squeezed = min(size, _EXACT + (size - _EXACT) // 8, 0xFFFF)
    return round(math.log2(1 + (priority >> 24 << 16 | squeezed)), 8)


class Priority(AllocationLayout):
    NAME, ACTION, OUTPUTS = "priority", "priority", 2

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        self.features = header.features
        self._size, self._stage = header.reader("li_size"), header.reader("stage")
        self._given: list[Action] = []

    @staticmethod
    def channel_flags(base: Path) -> list[str]:
        return llvm_flags(f"{_ADVISOR}=release", f"{_CHANNEL}={base}")

    def begin(self) -> None:
        self._given = []

    def default(self, observation: bytes) -> Action:
        if note := self.note(observation):
            return _to_action(int(note))
        # Like LLVM: long ranges first, and last those that wait to be split.
        waits = self._stage(observation)[0] == SPLIT_STAGE
        return _to_action(min(self._size(observation)[0], 0xFFFFFF) | (0 if waits else 1 << 31))

    def make_legal(self, observation: bytes, action: Action) -> Action:
        self._given.append(float(action) if LOWEST <= action <= HIGHEST else HIGHEST if action > HIGHEST else LOWEST)
        return self._given[-1]

    def advice(self, action: Action) -> bytes:
        return struct.pack("f", round(2**action))

    def arbitrary(self, observation: bytes, chance: random.Random) -> Action:
        """A place in the queue: next to an earlier range, at the front, or behind all but those to be split."""
        if self._given and chance.random() < 0.5:
            return round(math.log2(max(round(2 ** chance.choice(self._given)) + chance.choice((-1, 1)), 1)), 8)
        return round(chance.choice((22, 24)) + chance.random(), 3)

    def greedy(self, policy: "Policy") -> Decide:
        return lambda observation: self._normal(policy, observation)[0]

    def sampled(self, policy: "Policy", chance: random.Random) -> Decide:
        return lambda observation: chance.gauss(*self._normal(policy, observation))

    def _normal(self, policy: "Policy", observation: bytes) -> tuple[float, float]:
        found = self.distribution(policy, *self.table([observation], None))
        return float(found["loc"][0]), float(found["scale"][0])

    def table(self, observations: Sequence[bytes], encoder: "Encoder | None") -> tuple[tuple[str, ...], "NDArray[Any]"]:
        import numpy as np

        sent = self.columns(observations)
        return self.features, np.concatenate([sent[name] for name in self.features], axis=1, dtype=np.float32)

    def distribution(self, policy: "Policy", features: Sequence[str], table: "NDArray[Any]") -> dict[str, Any]:
        import numpy as np

        mean, log_scale = policy.scores(features, table).T
        return {"loc": CENTRE + SPREAD * mean, "scale": np.exp(log_scale.clip(*LOG_SCALES))}

    @staticmethod
    def teach(actions: "NDArray[Any]") -> "NDArray[Any]":
        """Ranks, spread evenly. LLVM's own priorities differ only in digits that no network would resolve."""
        import numpy as np

        distinct, ranks = np.unique(actions, return_inverse=True)
        return np.asarray(CENTRE + 2 * SPREAD * (2 * (ranks + 0.5) / len(distinct) - 1))
