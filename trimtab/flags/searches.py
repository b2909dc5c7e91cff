"""Start the search that the settings name, and draw candidates from it."""

import random
from collections.abc import Callable, Iterator, Sequence

from trimtab.files import read_json
from trimtab.flags import genetic, walks
from trimtab.flags.auto import PRIORS, Prior, auto
from trimtab.flags.space import Flags, Outcome, Point, Search, Space
from trimtab.settings import FlagSettings, SearchName


def start_search(space: Space, settings: FlagSettings, earlier: Sequence[Flags] = ()) -> Search:
    chance, batch = random.Random(settings.seed), settings.batch
    match settings.search:
        case SearchName.RANDOM:
            return walks.at_random(space, batch, chance)
        case SearchName.ACTION_WALK:
            return walks.walk(space, batch, settings.actions, chance)
        case SearchName.ACTION_CLIMB:
            return walks.climb(space, batch, settings.actions, chance)
        case SearchName.GENETIC:
            return genetic.evolve(space, batch, settings.population, settings.candidates, chance)
        case SearchName.AUTO:
            priors = {flag: Prior(*numbers) for flag, numbers in read_json(PRIORS)["flags"].items()}
            return auto(space, batch, priors, earlier, chance)


def drive(
    search: Search, measure: Callable[[list[Point]], list[Outcome]], candidates: int
) -> Iterator[list[tuple[Point, Outcome]]]:
    """Each batch's points with their outcomes, up to this many candidates in all."""
    points = next(search)
    while True:
        points = points[:candidates]
        outcomes = measure(points)
        yield list(zip(points, outcomes, strict=True))
        if (candidates := candidates - len(points)) <= 0:
            return
        points = search.send(outcomes)
