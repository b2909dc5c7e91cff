"""The default search: what gained on other code first, in groups, and then Nevergrad without what harms."""

import collections
import random
import statistics
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.collect.flag_journal import Flags, Outcome
from trimtab.searches.flags.space import ABSENT, Changes, FlagSpace, Point, Walk, changed

PRIORS = Path(__file__).with_name("priors.json")
_ALONE, _FEW, _GROUP = 8, 4, 24
"""The most promising flags are tried alone, others that have gained elsewhere a few at a time, the rest in groups."""
_PATIENCE = 16
"""Candidates in a row that may gain nothing before Nevergrad takes over."""
_HARM = 0.01
"""A change that has cost this share of the size, here or on average elsewhere, is not given to Nevergrad."""
_quantile = statistics.NormalDist().cdf


class Prior(NamedTuple):
    """What one flag did to other code, as shares of each file's size."""

    mean: float
    upside: float
    """The mean with losses counted as 0."""


def nevergrad(space: FlagSpace, start: Point, values: Mapping[int, Sequence[int]], batch: int, seed: int) -> Walk:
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
    def __init__(self, space: FlagSpace, batch: int) -> None:
        self._batch, self._in_vain = batch, 0
        self.best, self.top = space.point(space.start), Outcome(float("inf"))
        self.losses: dict[tuple[int, int], float] = {}
        """What each single change last did to the size, as a share of it."""

    def consider(self, points: list[Point]) -> Generator[list[Point], list[Outcome], list[Outcome]]:
        outcomes = yield points
        for point, outcome in zip(points, outcomes, strict=False):
            self._in_vain += 1
            if outcome.size < self.top.size:
                self.best, self.top, self._in_vain = point, outcome, 0
        return outcomes

    def test(self, groups: Iterable[Changes]) -> Walk:
        """Try each group on the best point. One that alters nothing is done with; one that loses is halved."""
        queue, self._in_vain = collections.deque(groups), 0
        while queue and self._in_vain < _PATIENCE:
            base, before, tried = self.best, self.top, list[Changes]()
            while queue and len(tried) < self._batch:
                tried += filter(None, [{i: choice for i, choice in queue.popleft().items() if base[i] != choice}])
            if not tried:
                return
            outcomes = yield from self.consider([changed(base, group) for group in tried])
            winners: dict[int, int] = {}
            for group, outcome in sorted(zip(tried, outcomes, strict=False), key=lambda pair: -pair[1].size):
                if outcome.objects == before.objects:
                    continue
                changes = list(group.items())
                if len(changes) == 1:
                    self.losses[changes[0]] = (outcome.size - before.size) / max(before.size, 1)
                if outcome.size < before.size:
                    winners |= group
                elif len(changes) > 1:
                    queue += [dict(changes[::2]), dict(changes[1::2])]
            queue.appendleft(winners)  # all the winners together


def in_groups(changes: Sequence[tuple[int, int]], size: int = _GROUP) -> list[dict[int, int]]:
    groups: list[dict[int, int]] = []
    for index, choice in changes:
        group = next((group for group in groups if index not in group and len(group) < size), None)
        groups.append({index: choice}) if group is None else group.update({index: choice})
    return groups


def auto(
    space: FlagSpace, batch: int, priors: Mapping[str, Prior], earlier: Sequence[Flags], chance: random.Random
) -> Walk:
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
    yield from climber.test([*in_groups(promising[:_ALONE], 1), *in_groups(promising[_ALONE:], _FEW)])

    probes = [(index, choice) for index, option in enumerate(space.options) for choice in option.probes]
    unknown = [change for change in probes if change not in known]
    chance.shuffle(unknown)
    if not known or len(unknown) <= _GROUP:  # otherwise, they have changed nothing in other code
        yield from climber.test(in_groups(unknown, 1 if len(unknown) <= 2 * _GROUP else _GROUP))

    # What is left to find needs several changes at once.
    losses = {change: -prior.mean - prior.upside for change, prior in known.items()} | climber.losses
    values = {
        index: [choice for choice in (ABSENT, *option.probes) if not losses.get((index, choice), 0) > _HARM]
        for index, option in enumerate(space.options)
        if climber.best[index] == ABSENT or option.flags[0] != "-Os"
    }
    yield from nevergrad(space, climber.best, values, batch, chance.getrandbits(31))
