"""The search over tweaks. Functions are compiled apart, so one compile tries something in each.

Most tweaks leave most functions as they are. A trial therefore flips several at once: more where the last did
nothing, and fewer where it did harm. Tweaks are drawn by what they have earned in functions of about the same size.
"""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from trimtab.objects.function_costs import FunctionCost
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.searches.space import Tweak, generation_of, users_of

Costs = Mapping[str, FunctionCost]
Choices = NDArray[np.bool_]
"""Whether each function, by row, has each tweak."""

_CLASS_LIMITS = (64, 160, 400, 1000)
"""In bytes."""
_FIRST_FLIPS = (6, 5, 4, 3, 2)
_MOST_FLIPS, _FLIPS_STEP = 10, 1.4
_PRIOR_TRIALS = 60
_TRIED, _AFTER_A_GAIN, _WON_ELSEWHERE = 0.03, 0.3, 10.0
"""How much a function's interest in a tweak becomes, where 1 is that in an untried one."""
FRAME_GROWTH = 16
"""The most bytes that a function's stack frame may gain, which is enough for a frame pointer."""


def carried_over(earlier: CodeGeneration, tweaks: Sequence[Tweak], groups: Sequence[Sequence[str]]) -> CodeGeneration:
    """As a trial of a search with these tweaks and groups. Each group follows its first function."""
    users = {tweak: users_of(tweak, earlier) for tweak in tweaks}
    return generation_of({t: [name for group in groups if group[0] in users[t] for name in group] for t in tweaks})


class Earnings:
    """What each tweak has earned in each class of functions. The searches of all units share one."""

    def __init__(self) -> None:
        self._gains: dict[Tweak, NDArray[np.float64]] = {}
        self._trials: dict[Tweak, NDArray[np.float64]] = {}

    def odds(self, tweak: Tweak) -> NDArray[np.float64]:
        classes = len(_FIRST_FLIPS)
        gains = self._gains.setdefault(tweak, np.full(classes, tweak.promise * 1e-3 * _PRIOR_TRIALS))
        return np.asarray(gains / self._trials.setdefault(tweak, np.full(classes, float(_PRIOR_TRIALS))))

    def add(self, tweak: Tweak, classes: NDArray[np.intp], gains: NDArray[np.float64]) -> None:
        """`gains` are shares of the functions' sizes."""
        np.add.at(self._gains[tweak], classes, gains)
        np.add.at(self._trials[tweak], classes, 1)


class FunctionSearch:
    """The best tweaks known for each function of one unit."""

    def __init__(
        self,
        tweaks: Sequence[Tweak],
        own: Costs,
        groups: Sequence[Sequence[str]],
        earnings: Earnings,
        seed: int,
        frame_growth: int = FRAME_GROWTH,
    ) -> None:
        """`own` are the costs with no tweaks. The functions of a group are folded into one, and must stay alike."""
        self._tweaks, self._groups, self._earnings, self._chance = tweaks, groups, earnings, np.random.default_rng(seed)
        names = np.array([tweak.name for tweak in tweaks])
        self._rivals = [names == name for name, count in Counter(names.tolist()).items() if count > 1]
        self._own_sizes = np.array([own[group[0]].size for group in groups], np.int64)
        self._largest_frames = np.array([own[group[0]].frame + frame_growth for group in groups], np.int64)
        self._classes = np.searchsorted(_CLASS_LIMITS, self._own_sizes)
        self._sizes, self._best = self._own_sizes.copy(), np.zeros((len(groups), len(tweaks)), bool)
        self._interest, self._flips = np.ones(self._best.shape), np.array(_FIRST_FLIPS, float)[self._classes]

    @property
    def saved_bytes(self) -> int:
        return int((self._own_sizes - self._sizes).sum())

    def best(self, only: Container[str] | None = None) -> CodeGeneration:
        is_wanted = np.array([only is None or group[0] in only for group in self._groups], bool)
        chosen = self._chosen(self._best & is_wanted[:, None])
        return generation_of({tweak: functions for tweak, functions in chosen.items() if functions})

    def generation(self, choices: Choices) -> CodeGeneration:
        """It has every added pass, used or not, so that all trials are numbered alike."""
        return generation_of(self._chosen(choices))

    def _chosen(self, choices: Choices) -> dict[Tweak, list[str]]:
        return {
            tweak: [name for row in np.flatnonzero(column) for name in self._groups[row]]
            for tweak, column in zip(self._tweaks, choices.T, strict=True)
        }

    def choices_of(self, trial: CodeGeneration) -> Choices:
        users = [users_of(tweak, trial) for tweak in self._tweaks]
        rows = [[group[0] in functions for functions in users] for group in self._groups]
        return np.array(rows, bool).reshape(self._best.shape)

    def go_on_from(self, earlier: "FunctionSearch") -> None:
        """Do not try again what was tried on a function that seems to be the same."""
        rows = {(group[0], size): row for row, (group, size) in enumerate(earlier._identities())}
        for row, (group, size) in enumerate(self._identities() if earlier._tweaks == self._tweaks else ()):
            if (same := rows.get((group[0], size))) is not None:
                self._interest[row], self._flips[row] = earlier._interest[same], earlier._flips[same]

    def _identities(self) -> list[tuple[Sequence[str], int]]:
        return list(zip(self._groups, self._own_sizes.tolist(), strict=True))

    def propose(self, count: int) -> list[Choices]:
        """Trials that can run side by side."""
        odds = np.stack([self._earnings.odds(tweak) for tweak in self._tweaks], axis=1)[self._classes]
        weights, trials = odds * self._interest, []
        for _ in range(count):
            order = np.argsort(self._chance.exponential(size=weights.shape) / weights, axis=1)
            counts, ranks = np.floor(self._flips + self._chance.random(len(self._flips))), np.argsort(order, axis=1)
            trial = self._without_rivals(self._best ^ (ranks < counts[:, None]), ranks)
            weights = np.where(trial ^ self._best, weights * _TRIED, weights)
            trials.append(trial)
        return trials

    def _without_rivals(self, trial: Choices, ranks: NDArray[np.intp]) -> Choices:
        """Of a function's tweaks of one name, only the one that was drawn first stays."""
        for rivals in self._rivals:
            own_ranks = np.where(trial & rivals, ranks, len(self._tweaks))
            trial = trial & (~rivals | (own_ranks == own_ranks.min(axis=1, keepdims=True)))
        return trial

    def take(self, outcomes: Sequence[tuple[Choices, Costs]]) -> None:
        """Learn from the trials of one `propose`, and keep each function's winner."""
        start, start_sizes = self._best.copy(), self._sizes.copy()
        gains = [start_sizes - self._sizes_in(costs) for _, costs in outcomes]
        for (choices, _), gain in zip(outcomes, gains, strict=True):
            self._learn(choices ^ start, gain)
        for choices, costs in outcomes:
            self.offer(choices, costs)
        improved = self._sizes < start_sizes
        self._interest[improved] = np.maximum(self._interest[improved], _AFTER_A_GAIN)
        for (choices, _), gain in zip(outcomes, gains, strict=True):
            self._pass_on(choices, choices ^ start, gain > 0)
        self._interest /= np.minimum(self._interest.max(axis=1, keepdims=True), 1)

    def offer(self, choices: Choices, costs: Costs) -> None:
        """Of two choices that give one size, that with fewer tweaks wins."""
        sizes = self._sizes_in(costs)
        is_plainer = choices.sum(axis=1) < self._best.sum(axis=1)
        wins = (sizes < self._sizes) | ((sizes == self._sizes) & is_plainer)
        self._best[wins], self._sizes[wins] = choices[wins], sizes[wins]

    def _sizes_in(self, costs: Costs) -> NDArray[np.int64]:
        """A function that is gone, or whose frame grew too much, counts as larger than it ever was."""
        found = np.array([costs.get(group[0], (-1, 0)) for group in self._groups], np.int64).reshape(-1, 2)
        is_unusable = (found[:, 0] < 0) | (found[:, 1] > self._largest_frames)
        return np.where(is_unusable, self._own_sizes + 1, found[:, 0])

    def _learn(self, flips: Choices, gain: NDArray[np.int64]) -> None:
        counts = np.maximum(flips.sum(axis=1), 1)
        shares = np.maximum(gain, 0) / np.maximum(self._own_sizes, 1) / counts
        for tweak, flipped in zip(self._tweaks, flips.T, strict=True):
            self._earnings.add(tweak, self._classes[flipped], shares[flipped])
        # Harm that one of several flips did may hide another's gain.
        left = np.where(gain < 0, np.maximum(1 - 1 / counts, _TRIED) * 0.7, _TRIED)
        self._interest = np.where(flips, np.maximum(self._interest * left[:, None], 1e-9), self._interest)
        steps = np.select([gain == 0, gain < 0], [_FLIPS_STEP, 1 / _FLIPS_STEP], 1.0)
        self._flips = np.clip(self._flips * steps, 1, _MOST_FLIPS)

    def _pass_on(self, choices: Choices, flips: Choices, has_won: NDArray[np.bool_]) -> None:
        """Functions of the very same size are often instances of one template, and try each other's winners."""
        _, twins = np.unique(np.where(self._classes > 0, self._own_sizes, -np.arange(len(flips))), return_inverse=True)
        winning = np.zeros((len(flips), len(self._tweaks)), bool)
        np.logical_or.at(winning, twins[has_won], (flips & choices)[has_won])
        self._interest[winning[twins] & ~self._best & (self._interest > _TRIED)] *= _WON_ELSEWHERE**0.5
        self._interest[flips & has_won[:, None] & (choices != self._best)] = _WON_ELSEWHERE
