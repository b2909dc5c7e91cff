"""What a decision saves, as one of a few classes.

A network that scores the classes says how sure it is, and one huge effect cannot drag it as it would drag a mean.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import Episode
from trimtab.runtime.inference.policy import Policy

NAME = "savings"
SAVED = "saved"
"""The extra of a lesson that holds what each decision saved, in bytes."""
_UPPER_BOUNDS = (-24, 0, 12, 40, 120)
"""In bytes. A small loss has a class of its own, since such decisions are much like those that win."""
KEPT_BYTES = np.array([0, 0, 6, 25, 65, 220])
"""What a decision of each class is worth to a search, which keeps none that loses."""
TRYING = "trying"
"""The same network as an agent sees it, whose actions are to leave a decision alone and to try it."""
PRICE = 4.0
"""Of trying a decision, in bytes that another might have saved in its place."""
LEAST_ODDS = 0.01
"""Of an agent's trying one."""
REWARD_BYTES = 50.0
"""Those that make a reward of 1."""
RATE_SHARE = 0.2
"""Of cloning's usual rate of learning. The many inputs that are nearly always 0 all pull one way."""
FIRST_SHARE = 0.2
_LARGEST_GAIN = 400
"""In bytes, so that a score does not rest on a few decisions."""


def lesson(program: str, features: Sequence[str], rows: NDArray[Any], saved: Sequence[float]) -> Episode:
    """A step for each decision, whose action is the class of what it saved."""
    classes = np.searchsorted(_UPPER_BOUNDS, saved).astype(np.int8)
    return Episode(program, tuple(features), rows, classes, extras={SAVED: np.array(saved, np.float32)})


def worth(model: Policy, features: Sequence[str], rows: NDArray[Any]) -> NDArray[np.float64]:
    """The bytes that a search can expect to keep of each decision."""
    from scipy.special import softmax  # it takes a moment to load, which a run with no model is spared

    return np.asarray(softmax(model.scores(features, rows), axis=1) @ KEPT_BYTES)


def kept(lesson: Episode) -> NDArray[np.float32]:
    return np.asarray(lesson.extras[SAVED].clip(0, _LARGEST_GAIN))


def share_in_the_first(lessons: Sequence[Episode], scores: Sequence[NDArray[Any]]) -> float:
    """Of all gains, that of the fifth of each lesson's decisions that its scores put first."""
    in_the_first = sum(
        kept(one)[np.argsort(-own, kind="stable")[: round(FIRST_SHARE * len(one))]].sum()
        for one, own in zip(lessons, scores, strict=True)
    )
    return float(in_the_first / max(sum(kept(one).sum() for one in lessons), 1))


def merit(model: Policy, lessons: Sequence[Episode]) -> float:
    """That share, with the model's scores."""
    return share_in_the_first(lessons, [worth(model, one.features, one.observations) for one in lessons])
