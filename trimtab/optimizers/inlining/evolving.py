"""A round of evolution strategies: each unit is compiled with a perturbation of its own, and with its opposite."""

import itertools
import random
from collections.abc import Mapping

from trimtab.build.units import Unit
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.requests import Compile
from trimtab.learning.evolution import Direction, Evolution
from trimtab.optimizers import sampling
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Played
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy

_FEWEST_PAIRS = 8
"""Fewer units than this get several pairs each."""


def evolve(
    evolution: Evolution,
    units: Mapping[str, Unit],
    program: Program,
    collector: Collector,
    budget: Budget,
    number: int,
    chance: random.Random,
) -> Played:
    """Take one step. A compile that beats its unit's best trajectory is offered to the program."""
    drawn = sampling.draw_units(list(units), collector, budget, chance)
    names = list(itertools.islice(itertools.cycle(drawn), max(len(drawn), _FEWEST_PAIRS)))
    directions = evolution.directions(len(names), chance.getrandbits(32))

    def request(name: str, direction: Direction) -> Compile:
        return Compile(units[name], Advice(program[name].flags, Greedy(evolution.moved(direction))), traced=False)

    pairs = [(request(name, one), request(name, -one)) for name, one in zip(names, directions, strict=True)]
    batch = collector.collect(f"explore round {number}", list(itertools.chain(*pairs)), budget, gated=True)
    sound = {request: compiled for request, compiled in batch.answers.items() if not compiled.breach}
    costs = {request: program.cost_of(compiled) for request, compiled in sound.items()}
    whole = [place for place, pair in enumerate(pairs) if all(request in costs for request in pair)]
    evolution.step(directions[whole], [costs[pairs[place][1]] - costs[pairs[place][0]] for place in whole])

    to_beat = {name: program.cost_of(program[name]) for name in drawn}
    rewards = [sampling.reward(cost, to_beat[request.unit.name]) for request, cost in costs.items()]
    largest_first = sorted(costs, key=costs.__getitem__, reverse=True)
    winners = {one.unit.name: sound[one] for one in largest_first if costs[one] < to_beat[one.unit.name]}
    traced = [Compile(units[name], compiled.inlining_advice()) for name, compiled in winners.items()]
    improved = program.improved_by(collector.collect(f"keep round {number}", traced, budget).by_unit())
    return Played(improved, rewards=sampling.reward_facts(rewards), gate=sampling.gate_facts(batch))
