"""A steady-state genetic search."""

import functools
import random
from collections.abc import Callable

from trimtab.collect.flag_journal import Outcome
from trimtab.searches.flags.space import ABSENT, FlagSpace, Point, Walk, changed, rank

Member = tuple[Point, Outcome]
Mutation = Callable[[FlagSpace, Point, random.Random], Point]

_PARENT_TOURNAMENT = 7
_LOSER_TOURNAMENTS, _LOSER_WEIGHTS = (7, 3, None), (10, 5, 1)
"""None is the whole population."""


def _some(point: Point, count: int, chance: random.Random) -> list[int]:
    return chance.sample(range(len(point)), min(count, len(point)))


def clear(count: int, space: FlagSpace, point: Point, chance: random.Random) -> Point:
    return changed(point, dict.fromkeys(_some(point, count, chance), ABSENT))


def randomise(count: int, space: FlagSpace, point: Point, chance: random.Random) -> Point:
    return changed(point, {index: space.options[index].draw(chance) for index in _some(point, count, chance)})


def bump(count: int, reach: int, space: FlagSpace, point: Point, chance: random.Random) -> Point:
    moves = {index: chance.choice((-1, 1)) * chance.randint(1, reach) for index in _some(point, count, chance)}
    return changed(point, {index: space.options[index].clamp(point[index] + move) for index, move in moves.items()})


_MUTATIONS: dict[Mutation, int] = {
    functools.partial(clear, 1): 5,
    functools.partial(clear, 10): 1,
    functools.partial(randomise, 1): 5,
    functools.partial(randomise, 10): 1,
    functools.partial(bump, 1, 1): 5,
    functools.partial(bump, 1, 5): 1,
    functools.partial(bump, 5, 1): 5,
    functools.partial(bump, 5, 5): 1,
    functools.partial(clear, 0): 30,
}


def _tournament(members: list[Member], size: int | None, chance: random.Random) -> list[int]:
    """The entrants' places in the population, best first."""
    entrants = chance.sample(range(len(members)), min(size or len(members), len(members)))
    return sorted(entrants, key=lambda place: rank(*members[place]))


def breed(space: FlagSpace, members: list[Member], chance: random.Random) -> Point:
    parents = [members[_tournament(members, _PARENT_TOURNAMENT, chance)[0]][0] for _ in range(2)]
    is_uniform = chance.random() < 0.5
    genes = zip(*parents, strict=True)
    child = tuple(chance.choice(pair) if is_uniform else chance.randint(min(pair), max(pair)) for pair in genes)
    for _ in range(1000):  # a tiny space may hold no third point
        child = chance.choices(list(_MUTATIONS), list(_MUTATIONS.values()))[0](space, child, chance)
        if child not in parents:
            break
    return child


def admit(members: list[Member], child: Member, chance: random.Random) -> None:
    if not child[1].failed:
        (size,) = chance.choices(_LOSER_TOURNAMENTS, _LOSER_WEIGHTS)
        members[_tournament(members, size, chance)[-1]] = child


def evolve(space: FlagSpace, batch: int, population: int, candidates: int, chance: random.Random) -> Walk:
    """The population is held to a quarter of the candidates, so that most of them are bred."""
    population = min(population, max(candidates // 4, 2))
    members: list[Member] = []
    points = [space.point(space.start)]
    while points:
        outcomes = yield points
        members += [member for member in zip(points, outcomes, strict=False) if not member[1].failed]
        points = [space.draw(chance) for _ in range(min(batch, population - len(members)))]
    while True:
        children = [breed(space, members, chance) for _ in range(batch)]
        outcomes = yield children
        for child in zip(children, outcomes, strict=False):
            admit(members, child, chance)
