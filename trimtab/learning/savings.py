"""What a move saves, as one of a few classes.

A network that scores the classes says how sure it is, and one huge effect cannot drag it as it would drag a mean.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.runtime.inference.policy import Policy

NAME = "savings"
_UPPER_BOUNDS = (-24, 0, 12, 40, 120)
"""In bytes. A small loss has a class of its own, since such moves are much like those that win."""
KEPT_BYTES = np.array([0, 0, 6, 25, 65, 220])
"""What a move of each class is worth to a search, which keeps none that loses."""


def classes_of(saved: NDArray[Any]) -> NDArray[np.int8]:
    return np.searchsorted(_UPPER_BOUNDS, saved).astype(np.int8)


def worth(model: Policy, features: Sequence[str], rows: NDArray[Any]) -> list[float]:
    """The bytes that a search can expect to keep of each move."""
    from scipy.special import softmax  # it takes a moment to load, which a run with no LTO link is spared

    return list((softmax(model.scores(features, rows), axis=1) @ KEPT_BYTES).tolist())
