"""The searches that need no population: random points, a walk, and a climb."""

import random

from trimtab.searches.flags.space import FlagSpace, Point, Walk, rank

_STRIDES = (1, 10, 100, 1000)


def act(space: FlagSpace, point: Point, actions: int, chance: random.Random) -> Point:
    """Each action sets an option, or moves it by a stride that its range has room for."""
    choices = list(point)
    for _ in range(actions):
        index = chance.randrange(len(choices))
        option = space.options[index]
        if chance.random() < 0.5:
            choices[index] = option.draw(chance)
        else:
            stride = chance.choice([stride for stride in _STRIDES if stride <= len(option.flags)])
            choices[index] = option.clamp(choices[index] + chance.choice((-stride, stride)))
    return tuple(choices)


def at_random(space: FlagSpace, batch: int, chance: random.Random) -> Walk:
    while True:
        yield [space.draw(chance) for _ in range(batch)]


def walk(space: FlagSpace, batch: int, actions: int, chance: random.Random) -> Walk:
    """`batch` walkers, each of which stays where it is if its step fails to compile."""
    walkers = [space.point(space.start)] * batch
    while True:
        steps = [act(space, point, actions, chance) for point in walkers]
        outcomes = yield steps
        walkers = [old if outcome.failed else new for old, new, outcome in zip(walkers, steps, outcomes, strict=False)]


def climb(space: FlagSpace, batch: int, actions: int, chance: random.Random) -> Walk:
    best = space.point(space.start)
    (top,) = yield [best]
    while True:
        steps = [act(space, best, actions, chance) for _ in range(batch)]
        outcomes = yield steps
        working = [pair for pair in zip(steps, outcomes, strict=False) if not pair[1].failed]
        best, top = min([(best, top), *working], key=lambda pair: rank(*pair))
