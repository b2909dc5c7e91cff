"""How many links or compiles the inlining search needs to reach one size, from scratch and with the shipped weights."""

import argparse
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import programs
from benchmarks.common import WORK, compile_all, local_collector, print_table, trimtab
from benchmarks.training_links import TrainingLink
from trimtab.data.policies import untrained_for_inlining
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import TraceLink
from trimtab.optimizers.inlining.link_search import LinkSearch
from trimtab.report.models import Report
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Cautious
from trimtab.runtime.inference import LINK_POLICY, PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy


def _sizes(
    link: TrainingLink, starts: list[Advice], ranking: Policy, most_links: int, collector: Collector
) -> Iterator[tuple[int, int]]:
    """The links made so far and the least size, at the start and after each round."""
    with tempfile.TemporaryDirectory() as scratch:
        search, budget = LinkSearch(link.unit, collector, Path(scratch, "memory.npz"), ranking, seed=0), Budget()
        before, program = collector.compiles, search.start(starts, budget)
        assert program
        for number in range(most_links):
            links = collector.compiles - before
            yield links, program[link.unit.name].graph.loadable
            if links >= most_links or not search.can_go_on(budget):
                return
            program = search.round(number, program, budget)


def in_a_link(name: str, most_links: int, collector: Collector) -> list[str]:
    project, more_sources, _ = programs.described(name)
    link = TrainingLink.build(project, WORK / "head-start" / name, "-Oz", *more_sources)
    (unadvised,) = compile_all(collector, [TraceLink(link.unit, Advice())])
    no_opinion = untrained_for_inlining([unadvised.episode], seed=0)
    from_scratch = list(_sizes(link, [Advice()], no_opinion, most_links, collector))
    starts = [Advice(inlining=Cautious(LINK_POLICY)), Advice()]
    shipped = _sizes(link, starts, Policy.load(PRETRAINED_POLICY), 2 * most_links, collector)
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
    parser.add_argument("--rounds", type=int, default=6, help="of each search on single modules")
    arguments = parser.parse_args()
    rows = [in_modules(name, arguments.rounds) for name in arguments.only]
    print_table(["program", "size", "compiles from scratch", "compiles with the shipped weights"], rows)
    with local_collector() as collector:
        rows = [in_a_link(name, arguments.links, collector) for name in arguments.only]
    print_table(["program", "size", "links from scratch", "links with the shipped weights"], rows)


if __name__ == "__main__":
    main()
