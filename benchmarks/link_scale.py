"""How the time and the memory of an LTO link's search grow with the program."""

import argparse
import itertools
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from benchmarks import programs
from benchmarks.common import print_table
from benchmarks.link_search import cpu_seconds, link_of, searched
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining import MODEL

_FORESEEN_BYTES = 10_000_000


class Scale(NamedTuple):
    size: float
    link_seconds: float
    round_seconds: float
    megabytes: float
    """The peak of the largest process, which is a linker or the search."""

    def cells(self) -> list[str]:
        return [f"{self.size / 1e6:.2f} MB", *(f"{value:,.0f}" for value in self[1:])]


def measure(name: str) -> tuple[Scale, float]:
    """In a process of its own, whose peaks are then this program's. Also gives the change by the first round."""
    unit, model, started = link_of(name), Policy.load(MODEL), cpu_seconds()
    steps = [(reached.size, cpu_seconds()) for reached in itertools.islice(searched(unit, model), 3)]
    (first, linked), (begun, round_began), (last, round_ended) = steps
    peaks = (resource.getrusage(whose).ru_maxrss / 1024 for whose in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF))
    return Scale(first, linked - started, round_ended - round_began, max(peaks)), last / begun - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.ALL_NAMES, default=["fastText", "LibSass", "HiGHS"])
    names = parser.parse_args().only
    for name in names:  # so that the compiler's memory is not counted
        link_of(name)
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as processes:
        measured = dict(zip(names, processes.map(measure, names), strict=True))
    rows = [[name, *scale.cells(), f"{change:+.1%}"] for name, (scale, change) in measured.items()]
    largest = max(scale for scale, _ in measured.values())
    rows.append(["in proportion", *Scale(*(value * _FORESEEN_BYTES / largest.size for value in largest)).cells(), ""])
    times = "a link, CPU s", "the first round, CPU s"
    print_table(["program", "size", *times, "the largest process, MB", "by that round"], rows)


if __name__ == "__main__":
    main()
