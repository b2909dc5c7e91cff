"""How many links or compiles the inlining search needs to reach one size, from scratch and with the shipped weights."""

import argparse
import functools
import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator

from benchmarks import programs
from benchmarks.common import WORK, local_collector, print_table, trimtab
from benchmarks.measured_moves import Subject
from benchmarks.targets import X86_64
from trimtab.build.link_units import LinkUnit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.trial import LINK, Detail, Proposal
from trimtab.pipeline.inputs import link_weights
from trimtab.report.models import Report
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.policies import LinkWeights, Policies
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space


def _sizes(
    unit: LinkUnit, weights: LinkWeights | None, most_links: int, collector: Collector
) -> Iterator[tuple[int, int]]:
    """The links made so far and the least size, at the start and after each round."""
    trials = LinkTrials(unit, collector, WORK)
    space = Space(inlined_parts=(LINK,), is_inlined_as_one=True, machine=X86_64.machine)
    search = CallSearch(Context(space, trials, policies={CallSearch.NAME: Policies(for_links=weights)}))
    before, measure = collector.compiles, functools.partial(trials.measure, budget=Budget())
    (best,) = measure(Proposal([X86_64.settings(unit).likely()], Detail.WHOLE))
    best = drive(search.begin(best), measure)
    yield collector.compiles - before, best.size
    while collector.compiles - before < most_links and search.has_ideas:
        best = drive(search.round(best, math.inf), measure)
        yield collector.compiles - before, best.size


def in_a_link(name: str, most_links: int, collector: Collector) -> list[str]:
    project, more_sources, _ = programs.described(name)
    unit = Subject(project, X86_64).build(WORK / "head-start" / name, *more_sources)
    from_scratch = list(_sizes(unit, None, most_links, collector))
    shipped = _sizes(unit, link_weights(), 2 * most_links, collector)
    return [name, *_compared(from_scratch[0][1], from_scratch, shipped)]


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
    with local_collector() as collector:
        rows = [in_a_link(name, arguments.links, collector) for name in arguments.only]
    print_table(["program", "size", "links from scratch", "links with the shipped weights"], rows)


if __name__ == "__main__":
    main()
