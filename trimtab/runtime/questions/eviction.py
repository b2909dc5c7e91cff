"""Eviction: when a live range finds no free register, which of 32 to clear for it, or 32 to evict nothing."""

import math
import random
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

CANDIDATES = 33
NOTHING = 32
"""The column of the live range that asks. Choosing it evicts nothing."""
MASK, WEIGHT = "mask", "use_def_density"
LIGHTEST = "is_lightest"
ILLEGAL = -1e4
"""The score of a masked column."""
MOST_EVICTIONS = 2000
"""In one function. Past this, nothing is evicted unless it must be, so that eager advice cannot go on for ever."""


class Eviction(AllocationLayout):
    NAME, ACTION, OUTPUTS = "eviction", "index_to_evict", 1

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        # A network scores each candidate by itself, so three features of ours say how it stands among the others.
        self.features = (*header.features, "is_asker", LIGHTEST, "outweighs_asker")
        self._mask, self._weights = header.reader(MASK), header.reader(WEIGHT)
        self._evictions = 0

    @staticmethod
    def channel_flags(base: Path) -> list[str]:
        return llvm_flags("-regalloc-enable-advisor=release", f"-regalloc-evict-interactive-channel-base={base}")

    def begin(self) -> None:
        self._evictions = 0

    def legal(self, observation: bytes) -> list[int]:
        return [column for column, allowed in enumerate(self._mask(observation)) if allowed]

    def lightest(self, observation: bytes) -> int:
        """The legal column of lowest weight. A weight that is not a number belongs to what cannot be spilt."""
        weights = [math.inf if math.isnan(weight) else weight for weight in self._weights(observation)]
        return min(self.legal(observation), key=lambda column: (weights[column], column != NOTHING))

    def default(self, observation: bytes) -> Action:
        note = self.note(observation)
        return int(note.partition(b";")[0]) if note else self.lightest(observation)

    def opcodes(self, observation: bytes) -> list[str]:
        """Each candidate's opcode names, joined by spaces. Those of an illegal one are left out."""
        told = self.note(observation).decode().split(";")[1:] or [""] * CANDIDATES
        return [names if allowed else "" for names, allowed in zip(told, self._mask(observation))]

    def make_legal(self, observation: bytes, action: Action) -> Action:
        legal = self.legal(observation)
        if self._evictions >= MOST_EVICTIONS:
            action = NOTHING
        column = int(action) if action in legal else self.lightest(observation)
        self._evictions += column != NOTHING
        return column

    def advice(self, action: Action) -> bytes:
        return int(action).to_bytes(8, "little")

    def arbitrary(self, observation: bytes, chance: random.Random) -> Action:
        default = self.default(observation)
        return chance.choice([column for column in self.legal(observation) if column != default] or [default])

    def greedy(self, policy: "Policy") -> Decide:
        return lambda observation: int(self._scores(policy, observation).argmax())

    def sampled(self, policy: "Policy", chance: random.Random) -> Decide:
        def decide(observation: bytes) -> Action:
            scores = self._scores(policy, observation)
            return chance.choices(range(CANDIDATES), [math.exp(score) for score in scores - scores.max()])[0]

        return decide

    def _scores(self, policy: "Policy", observation: bytes) -> Any:
        return self.distribution(policy, *self.table([observation], policy.encoder))["logits"][0]

    def table(self, observations: Sequence[bytes], encoder: "Encoder | None") -> tuple[tuple[str, ...], "NDArray[Any]"]:
        import numpy as np

        sent = self.columns(observations)
        table = np.zeros((len(sent), len(self.features), CANDIDATES), np.float32)
        for index, name in enumerate(self.header.features):
            table[:, index] = sent[name]
        table[:, -3, NOTHING] = 1
        table[range(len(sent)), -2, [self.lightest(observation) for observation in observations]] = 1
        table[:, -1] = ~(sent[WEIGHT] < sent[WEIGHT][:, NOTHING:])
        if encoder is None:
            return self.features, table
        return encoder.extend(self.features, table, [self.opcodes(one) for one in observations])

    @staticmethod
    def rows(features: Sequence[str], table: "NDArray[Any]") -> "NDArray[Any]":
        return table.transpose(0, 2, 1)[table[:, features.index(MASK)] > 0]

    @classmethod
    def distribution(cls, policy: "Policy", features: Sequence[str], table: "NDArray[Any]") -> dict[str, Any]:
        import numpy as np

        logits = np.full((len(table), CANDIDATES), ILLEGAL, np.float32)
        logits[table[:, features.index(MASK)] > 0] = policy.scores(features, cls.rows(features, table))[:, 0]
        return {"logits": logits}
