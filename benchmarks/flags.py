"""The five flag searches and plain Nevergrad, on files of Lua 5.1: -Os's loadable bytes over the best candidate's."""

import argparse
import dataclasses
import statistics
from pathlib import Path

from benchmarks.common import WORK, local_collector, print_table
from benchmarks.flag_files import MOST_VALUES, TIME_LIMIT, file_units
from benchmarks.walks import walked
from trimtab.build.projects import LUA
from trimtab.collect.budget import Budget
from trimtab.collect.flag_journal import FlagJournal, Outcome
from trimtab.collect.flag_trials import FlagTrials
from trimtab.searches.flags import gcc
from trimtab.searches.flags.auto import nevergrad
from trimtab.searches.flags.searches import SearchOptions, start_search
from trimtab.searches.flags.space import ABSENT, FlagSpace, Point, Walk
from trimtab.settings.choices import FlagObjective, SearchName
from trimtab.settings.models import FlagSettings

FILES = ("ldump", "lfunc", "linit", "lmem", "lstate", "lstring", "ltm", "lzio")
"""Short ones, since the benchmark compiles them about 70,000 times."""
BUDGETS = (100, 300)
NEVERGRAD = "plain Nevergrad"


def _search(name: str, space: FlagSpace, seed: int, candidates: int) -> Walk:
    defaults = FlagSettings(sources=["lua"], workspace=str(WORK)).pick(SearchOptions, seed=seed, candidates=candidates)
    if name == NEVERGRAD:
        values = {index: range(ABSENT, len(option.flags)) for index, option in enumerate(space.options)}
        return nevergrad(space, space.point(["-Os", "-Oz"]), values, defaults.batch, seed)
    return start_search(space, dataclasses.replace(defaults, search=SearchName(name)))


def scale(trials: FlagTrials, space: FlagSpace, name: str, seed: int, candidates: int) -> float:
    """Only what the search itself tries counts, so a search that never reaches -Os scores below 1."""

    def measure(points: list[Point]) -> list[Outcome]:
        return trials.measure(list(map(space.flags, points)), Budget())

    batches = walked(_search(name, space, seed, candidates), measure, candidates)
    best = min(outcome.size for batch in batches for _, outcome in batch)
    return measure([space.point(space.start)])[0].size / best


def main() -> None:
    names = [*SearchName, NEVERGRAD]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments, folder = parser.parse_args(), WORK / "flags"
    sources = [f"third-party/lua51/src/{name}.c" for name in FILES]
    units = file_units(dataclasses.replace(LUA, level="-Os"), sources, folder, Path("gcc"))
    space = gcc.read_space(units[0].compiler.path, (), (), MOST_VALUES)
    scales = {(name, budget): list[float]() for name in arguments.only for budget in BUDGETS}
    with local_collector(TIME_LIMIT) as collector:
        for unit in units:
            # The journals stay, so a benchmark that is stopped goes on where it was.
            journal = FlagJournal(folder / f"{unit.identity}.jsonl")
            trials = FlagTrials(collector, [unit], FlagObjective.SIZE, journal)
            for (name, budget), own in scales.items():
                own += [scale(trials, space, name, seed, budget) for seed in range(arguments.seeds)]
    rows = ([name, *(f"{statistics.geometric_mean(scales[name, n]):.4f}" for n in BUDGETS)] for name in arguments.only)
    print_table(["search", *(f"{budget} candidates" for budget in BUDGETS)], rows)


if __name__ == "__main__":
    main()
