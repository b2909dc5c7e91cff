"""How much slower one program is than another, from pairs of runs on a machine that is doing other things too."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_TRIMMED = 0.2
"""At each end. A neighbour disturbs a few runs a great deal."""
_MOST_WEIGHT, _RUNS_FOR_THE_WEIGHT = 2.0, 150
_SPREAD_OF_THE_CALM = 0.66
"""Of a normal distribution, without the fifth that lies furthest out."""


class Run(NamedTuple):
    cost: float
    pace: float | None = None
    """How long a fixed piece of work took meanwhile."""

    def ratio_to(self, other: "Run", weight: float) -> float:
        """`weight` is that of `weight_of_the_pace`."""
        by_the_machine = (self.pace / other.pace) ** weight if self.pace and other.pace else 1.0
        return float(self.cost / other.cost / by_the_machine)


def weight_of_the_pace(runs: Sequence[Run]) -> float:
    """The power of the pace by which one program's cost grows. Any value leaves a comparison fair, if less sharp."""
    points = [(math.log(run.pace), math.log(run.cost)) for run in runs[-_RUNS_FOR_THE_WEIGHT:] if run.pace]
    slopes = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in itertools.combinations(points, 2) if a[0] != b[0]]
    return min(max(statistics.median(slopes), 0.0), _MOST_WEIGHT) if slopes else 0.0


class Slowdown(NamedTuple):
    """As shares of the plain cost, so 0.05 is 5%. Each bound holds with the confidence that was asked for."""

    estimate: float
    least: float
    most: float
    pairs: int

    @classmethod
    def of(cls, ratios: Sequence[float], confidence: float) -> "Slowdown":
        """By the trimmed mean of their logarithms, with Yuen's interval. There must be two or more."""
        from scipy.special import stdtrit  # it takes a moment to load, which most runs are spared

        logarithms, cut = sorted(map(math.log, ratios)), int(_TRIMMED * len(ratios))
        middle = logarithms[cut : len(ratios) - cut]
        winsorised = [*[middle[0]] * cut, *middle, *[middle[-1]] * cut]
        squares = statistics.variance(winsorised) * (len(ratios) - 1)
        margin = float(stdtrit(len(middle) - 1, confidence)) * math.sqrt(squares / (len(middle) * (len(middle) - 1)))
        mean = statistics.fmean(middle)
        return cls(math.expm1(mean), math.expm1(mean - margin), math.expm1(mean + margin), len(ratios))

    def is_within(self, limit: float) -> bool:
        return self.most <= limit

    def is_clear_about(self, limit: float) -> bool:
        return self.is_within(limit) or self.least > limit


NO_SLOWDOWN = Slowdown(0.0, 0.0, 0.0, 0)


def noise_of(runs: Sequence[Run]) -> float:
    """The usual spread of the ratio between one run of a program and the next. 0 only if all cost the same."""
    weight = weight_of_the_pace(runs)
    steps = sorted(abs(math.log(later.ratio_to(earlier, weight))) for earlier, later in itertools.pairwise(runs))
    calm = steps[: len(steps) - int(_TRIMMED * len(steps))]
    spread = math.sqrt(statistics.fmean(step * step for step in calm)) / _SPREAD_OF_THE_CALM
    return spread or steps[-1] / len(steps)
