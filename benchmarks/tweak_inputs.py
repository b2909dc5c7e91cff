"""What a model is told about a tweak in a function. Only an LTO link has IR to tell of."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trimtab.collect.episode import Episode
from trimtab.learning import savings
from trimtab.objects.ir import FunctionIr
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.passes.search import Choices, Costs
from trimtab.searches.space import Tweak

_OPCODES = (
    *("call", "invoke", "ret", "br", "switch", "phi", "select", "icmp", "alloca", "load", "store", "getelementptr"),
    *("add", "mul", "and", "shl", "zext", "fmul", "memcpy", "memset"),
)
_LONGEST_LESSON = 1000
"""A trial flips several tweaks in every function, so a sample must do."""
_LEAST_SUITABILITY = 0.05


def _feature_of(tweak: Tweak) -> str:
    return f"tweak {tweak.text}"


class TweakInputs:
    def __init__(
        self, tweaks: Sequence[Tweak], functions: Sequence[str], own: Costs, ir: Mapping[str, FunctionIr], machine: str
    ) -> None:
        """`functions` stand for the groups of a search, and `own` are their costs with no tweaks."""
        self._tweaks = tweaks
        counts = (Counter(ir.get(name, FunctionIr()).opcodes) for name in functions)
        rows = [
            [*own[name], opcodes.total(), *(opcodes[opcode] for opcode in _OPCODES), 1]
            for name, opcodes in zip(functions, counts, strict=True)
        ]
        self._functions = np.array(rows, np.float32)
        of_a_function = "bytes", "frame", "instructions", *_OPCODES, f"is_{machine.lower()}"
        self._features = *of_a_function, "flipped_together", *map(_feature_of, tweaks)

    def _rows(self, groups: ArrayLike, tweaks: ArrayLike, together: ArrayLike) -> NDArray[np.float32]:
        group, tweak, count = np.broadcast_arrays(groups, tweaks, together)
        return np.column_stack([self._functions[group], count, np.eye(len(self._tweaks))[tweak]]).astype(np.float32)

    def lesson(self, program: str, choices: Choices, gain: NDArray[np.int64]) -> Episode:
        """Of one trial. A function's tweaks share what it gained."""
        entries = np.argwhere(choices)
        groups, tweaks = entries[np.random.default_rng(0).permutation(len(entries))[:_LONGEST_LESSON]].T
        together = choices.sum(axis=1)[groups]
        rows = self._rows(groups, tweaks, together)
        return savings.lesson(program, self._features, rows, (gain[groups] / together).tolist())

    def suitability(self, model: Policy) -> NDArray[np.float64]:
        """[group, tweak]: a tweak's share of what the model expects in a function, over its share of the promises.

        It is 1 for a tweak that the model has not seen.
        """
        groups, found = np.arange(len(self._functions)), np.ones((len(self._functions), len(self._tweaks)))
        if known := [place for place, tweak in enumerate(self._tweaks) if _feature_of(tweak) in model.features]:
            alone = (self._rows(groups, place, 1) for place in known)
            worth = np.column_stack([savings.worth(model, self._features, rows) for rows in alone]) + 1e-9
            promises = np.array([self._tweaks[place].promise for place in known])
            found[:, known] = worth / worth.sum(axis=1, keepdims=True) / (promises / promises.sum())
        return np.maximum(found, _LEAST_SUITABILITY)
