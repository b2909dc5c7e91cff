"""What register allocation adds to the search by function in an LTO link, in as much CPU time."""

import argparse
import functools
import itertools
import math
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import programs
from benchmarks.common import print_table
from benchmarks.link_search import TrialsInTurn, cpu_seconds, link_of
from benchmarks.no_run import stock_bytes
from benchmarks.targets import X86_64
from trimtab.collect.budget import Budget
from trimtab.collect.trial import Detail, Proposal
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space
from trimtab.settings.models import cores


def searched_size(name: str, has_priorities: bool, seconds: float) -> int:
    """Of the real link, on top of a run's first link options and settings."""
    unit = link_of(name)
    with tempfile.TemporaryDirectory() as scratch:
        trials = TrialsInTurn(unit, Path(scratch))
        measure = functools.partial(trials.measure, budget=Budget())
        tweaks = X86_64.tweaks(has_priorities=has_priorities)
        search = TweakSearch(Context(Space(tweaks=tweaks), trials))
        (best,) = measure(Proposal([X86_64.settings(unit).likely()], Detail.WHOLE))
        budget = Budget(cpu_seconds() + seconds, clock=cpu_seconds)
        while budget.left > 2 * trials.seconds:
            drive(search.round(best, math.inf), functools.partial(trials.measure, budget=budget))
        return drive(search.finish(best), measure).size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.WHOLE_BUILD_NAMES, default=["fastText", "Lua"])
    parser.add_argument("--seconds", type=float, default=90, help="of CPU time, for each search")
    arguments = parser.parse_args()
    for name in arguments.only:  # so that no two processes build one program
        link_of(name)
    with ProcessPoolExecutor(cores(), get_context("spawn")) as processes:
        cases = itertools.product(arguments.only, (False, True))
        jobs = {(name, has): processes.submit(searched_size, name, has, arguments.seconds) for name, has in cases}
    rows = []
    for name in arguments.only:
        stock, sizes = stock_bytes(name), (jobs[name, has_priorities].result() for has_priorities in (False, True))
        rows.append([name, f"{stock:,}", *(f"{size:,} ({size / stock - 1:+.1%})" for size in sizes)])
    print_table(["program", "stock, with full LTO", "without priorities", "with them"], rows)


if __name__ == "__main__":
    main()
