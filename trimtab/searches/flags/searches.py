"""Start the search that the settings name."""

import dataclasses
import random
from collections.abc import Sequence

from trimtab.collect.flag_journal import Flags
from trimtab.runtime.files import read_json
from trimtab.searches.flags import genetic, walks
from trimtab.searches.flags.auto import PRIORS, Prior, auto
from trimtab.searches.flags.space import FlagSpace, Walk
from trimtab.settings.choices import FlagObjective, SearchName


@dataclasses.dataclass(frozen=True)
class SearchOptions:
    """Those of the settings that shape a search."""

    search: SearchName
    objective: FlagObjective
    allow: tuple[str, ...]
    candidates: int
    seed: int
    batch: int
    actions: int
    max_values: int
    population: int
    by_unit: bool = False


def start_search(space: FlagSpace, options: SearchOptions, earlier: Sequence[Flags] = ()) -> Walk:
    chance, batch = random.Random(options.seed), options.batch
    match options.search:
        case SearchName.RANDOM:
            return walks.at_random(space, batch, chance)
        case SearchName.ACTION_WALK:
            return walks.walk(space, batch, options.actions, chance)
        case SearchName.ACTION_CLIMB:
            return walks.climb(space, batch, options.actions, chance)
        case SearchName.GENETIC:
            return genetic.evolve(space, batch, options.population, options.candidates, chance)
        case SearchName.AUTO:
            priors = {flag: Prior(*numbers) for flag, numbers in read_json(PRIORS)["flags"].items()}
            return auto(space, batch, priors, earlier, chance)
