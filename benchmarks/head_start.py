"""How many links or compiles the inlining search needs to reach one size, from scratch and with the shipped weights."""

import argparse
import itertools
import tempfile
from collections.abc import Iterable, Iterator

from benchmarks import programs
from benchmarks.common import print_table, trimtab
from benchmarks.link_search import Reached, link_of, searched
from benchmarks.no_run import stock_bytes
from trimtab.report.models import Report
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining import MODEL


def _until(most_links: int, reached: Iterable[Reached]) -> Iterator[Reached]:
    """With the round that passes that number."""
    for one in reached:
        yield one
        if one.links >= most_links:
            return


def in_a_link(name: str, most_links: int) -> list[str]:
    unit, model = link_of(name), Policy.load(MODEL)
    from_scratch = list(_until(most_links, searched(unit, None)))
    stock, with_the_weights = stock_bytes(name), _until(2 * most_links, searched(unit, model))
    return [name, f"{stock:,}", *_compared(stock, from_scratch, with_the_weights)]


def in_modules(name: str, rounds: int) -> list[str]:
    def optimize(start: str) -> Report:
        with tempfile.TemporaryDirectory() as workspace:
            options = "--workspace", workspace, "--start", start, "--rounds", rounds, "--agent", "bc", "--json"
            return Report.model_validate_json(trimtab("optimize", programs.prepare(name)["source"], *options))

    def steps(report: Report) -> list[tuple[int, int]]:
        compiles = itertools.accumulate(done.compiles for done in report.rounds)
        return list(zip(compiles, (done.estimated_bytes for done in report.rounds), strict=True))

    from_scratch = optimize("scratch")
    return [name, *_compared(from_scratch.baseline_bytes, steps(from_scratch), steps(optimize("pretrained")))]


def _compared(
    first_size: int, from_scratch: Iterable[tuple[int, int]], shipped: Iterable[tuple[int, int]]
) -> list[str]:
    """The least size from scratch, and the work that each search took to reach it."""
    work, size = min(from_scratch, key=lambda step: step[1])
    needed = next((str(own_work) for own_work, own_size in shipped if own_size <= size), "not reached")
    return [f"{size:,} ({size / first_size - 1:+.1%})", str(work), needed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.WHOLE_BUILD_NAMES, default=["fastText", "Lua"])
    parser.add_argument("--links", type=int, default=40, help="about how many the search from scratch gets")
    parser.add_argument("--rounds", type=int, default=6, help="of each search on single modules, or 0")
    arguments = parser.parse_args()
    if arguments.rounds:
        rows = [in_modules(name, arguments.rounds) for name in arguments.only]
        print_table(["program", "size", "compiles from scratch", "compiles with the shipped weights"], rows)
    rows = [in_a_link(name, arguments.links) for name in arguments.only]
    print_table(
        ["program", "stock, with full LTO", "size", "links from scratch", "links with the shipped weights"], rows
    )


if __name__ == "__main__":
    main()
