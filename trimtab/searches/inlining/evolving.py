"""A round of evolution strategies: each part is compiled with a perturbation of its own, and with its opposite."""

import itertools
from collections.abc import Sequence

from trimtab.collect.compiled import Compiled
from trimtab.collect.program import Program
from trimtab.collect.trial import Detail, Proposal
from trimtab.learning.evolution import Direction, Evolution
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy
from trimtab.searches import sampling
from trimtab.searches.search import Asking

_FEWEST_PAIRS = 8
"""Fewer parts than this get several pairs each."""


def evolve(
    evolution: Evolution, drawn: Sequence[str], program: Program, seed: int
) -> Asking[tuple[dict[str, Compiled], list[float]]]:
    """Take one step. Gives each part's best compile, and the rewards of all."""
    names = list(itertools.islice(itertools.cycle(drawn), max(len(drawn), _FEWEST_PAIRS)))
    directions = evolution.directions(len(names), seed)

    def advice(name: str, direction: Direction) -> Advice:
        return Advice(program[name].flags, Greedy(evolution.moved(direction)))

    # A trial has each part once, so there is a pair of trials for each time that the drawn ones come round.
    laps = [range(first, min(first + len(drawn), len(names))) for first in range(0, len(names), len(drawn))]
    by_part = [{names[at]: advice(names[at], sign * directions[at]) for at in lap} for lap in laps for sign in (1, -1)]
    trials = yield Proposal([Advice(by_part=own) for own in by_part], Detail.WHOLE, is_sample=True)
    sound = [{name: one for name, one in trial.made.items() if not one.breach} for trial in trials]
    gains = {
        at: program.cost_of(backwards[names[at]]) - program.cost_of(forwards[names[at]])
        for lap, forwards, backwards in zip(laps, sound[::2], sound[1::2], strict=True)
        for at in lap
        if names[at] in forwards and names[at] in backwards
    }
    evolution.step(directions[list(gains)], list(gains.values()))
    samples = sorted((pair for own in sound for pair in own.items()), key=lambda pair: -program.cost_of(pair[1]))
    return dict(samples), [sampling.reward(program.cost_of(one), program.cost_of(program[n])) for n, one in samples]
