"""The default search: what gained on other code first, then the rest in groups, then Nevergrad on what matters."""

import collections
import random
import statistics
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.flags.space import ABSENT, Changes, Flags, Outcome, Point, Search, Space, changed

PRIORS = Path(__file__).with_name("priors.json")
_GROUP = 24
_MOST_GROUPS = 60
"""Tests of flags that nothing is known about, halves included."""
_quantile = statistics.NormalDist().cdf


class Prior(NamedTuple):
    """What one flag did to other code, as shares of each file's size."""

    mean: float
    upside: float
    """The mean with losses counted as 0."""


def nevergrad(space: Space, start: Point, values: Mapping[int, Sequence[int]], batch: int, seed: int) -> Search:
    """Vary the options in `values` from `start`, each among its given choices."""
    import nevergrad as ng

    choices = {index: list(dict.fromkeys([start[index], *own])) for index, own in values.items()}
    # Nevergrad's own choice parameters would take longer to copy than a small file takes to compile. The optimiser
    # mutates a number by drawing it anew from the normal distribution, so its quantile is a uniform choice.
    searched = ng.p.Array(shape=(len(choices),))
    searched.random_state.seed(seed)
    optimiser = ng.optimizers.DiscreteLenglerOnePlusOne(searched, num_workers=batch)

    def point(numbers: Iterable[float]) -> Point:
        drawn = zip(choices.items(), numbers, strict=True)
        return changed(start, {i: own[int(_quantile(x) * len(own)) % len(own)] for (i, own), x in drawn if x})

    while True:
        asked: list[Any] = [optimiser.ask() for _ in range(batch)]
        outcomes = yield [point(one.value) for one in asked]
        with warnings.catch_warnings(action="ignore"):  # about a failure's infinite size
            for one, outcome in zip(asked, outcomes, strict=False):
                optimiser.tell(one, outcome.size)


class _Climber:
    def __init__(self, space: Space, batch: int) -> None:
        self._batch = batch
        self.best, self.top = space.point(space.start), Outcome(float("inf"))
        self.losses: dict[tuple[int, int], float] = {}
        """What each single change that alters the code last did to its size."""

    def consider(self, points: list[Point]) -> Generator[list[Point], list[Outcome], list[Outcome]]:
        outcomes = yield points
        for point, outcome in zip(points, outcomes, strict=False):
            if outcome.size < self.top.size:
                self.best, self.top = point, outcome
        return outcomes

    def test(self, groups: Iterable[Changes], most: float = float("inf")) -> Search:
        """Try each group on the best point. One that alters nothing is done with; one that loses is halved."""
        queue = collections.deque(groups)
        while queue and most > 0:
            base, before, tried = self.best, self.top, list[Changes]()
            while queue and len(tried) < self._batch:
                tried += filter(None, [{i: choice for i, choice in queue.popleft().items() if base[i] != choice}])
            if not tried:
                return
            most -= len(tried)
            outcomes = yield from self.consider([changed(base, group) for group in tried])
            winners: dict[int, int] = {}
            for group, outcome in sorted(zip(tried, outcomes, strict=False), key=lambda pair: -pair[1].size):
                if outcome.objects == before.objects:
                    continue
                changes = list(group.items())
                if len(changes) == 1:
                    self.losses[changes[0]] = outcome.size - before.size
                if outcome.size < before.size:
                    winners |= group
                elif len(changes) > 1:
                    queue += [dict(changes[::2]), dict(changes[1::2])]
            queue.appendleft(winners)  # all the winners together


def in_groups(changes: Sequence[tuple[int, int]]) -> list[dict[int, int]]:
    groups: list[dict[int, int]] = []
    for index, choice in changes:
        group = next((group for group in groups if index not in group and len(group) < _GROUP), None)
        groups.append({index: choice}) if group is None else group.update({index: choice})
    return groups


def auto(
    space: Space, batch: int, priors: Mapping[str, Prior], earlier: Sequence[Flags], chance: random.Random
) -> Search:
    """`earlier` are sets of flags that have won before, on this code or on other code."""
    known = {space.places[flag]: prior for flag, prior in priors.items() if flag in space.places}
    climber = _Climber(space, batch)
    levels: list[Flags] = [(flag,) for flag in space.places if flag in ("-Os", "-Oz")] or [space.start]
    yield from climber.consider(list(dict.fromkeys(space.point((*space.start, *f)) for f in (*levels, *earlier))))

    usual = dict(sorted((change for change in known if known[change].mean > 0), key=lambda change: known[change].mean))
    yield from climber.consider([changed(climber.best, usual)])
    # What a flag promises if it is absent is its upside; if it is there, taking it out promises its downside.
    moves = {}
    for (index, choice), prior in known.items():
        is_there = climber.best[index] == choice
        moves[index, ABSENT if is_there else choice] = prior.upside - (prior.mean if is_there else 0)
    promising = sorted((move for move in moves if moves[move] > 0), key=lambda move: -moves[move])
    yield from climber.test({index: choice} for index, choice in promising)

    probes = [(index, choice) for index, option in enumerate(space.options) for choice in option.probes]
    unknown = [change for change in probes if change not in known]
    chance.shuffle(unknown)
    is_small = len(unknown) <= _MOST_GROUPS
    yield from climber.test(
        [dict([c]) for c in unknown] if is_small else in_groups(unknown),
        2 * _MOST_GROUPS if is_small else _MOST_GROUPS,
    )

    # A change that lost a little may gain now that others have been made.
    close = sorted((change for change, loss in climber.losses.items() if loss >= 0), key=climber.losses.__getitem__)
    yield from climber.test({index: choice} for index, choice in close[: len(close) // 2])

    active = {index for index, _ in (*climber.losses, *promising)} or range(len(space.options))
    values = {index: (ABSENT, *space.options[index].probes) for index in sorted(active)}
    yield from nevergrad(space, climber.best, values, batch, chance.getrandbits(31))
