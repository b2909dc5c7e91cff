"""How many links the inlining search needs to reach one size, from scratch and from the shipped policy for links."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import programs
from benchmarks.common import WORK, compile_all, local_collector, print_table
from benchmarks.training_links import TrainingLink
from trimtab.data.policies import untrained_for_inlining
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import TraceLink
from trimtab.optimizers.inlining.link_search import LinkSearch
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


def measure(name: str, most_links: int, collector: Collector) -> list[str]:
    project, more_sources, _ = programs.described(name)
    link = TrainingLink.build(project, WORK / "head-start" / name, "-Oz", *more_sources)
    (unadvised,) = compile_all(collector, [TraceLink(link.unit, Advice())])
    no_opinion = untrained_for_inlining([unadvised.episode], seed=0)
    from_scratch = list(_sizes(link, [Advice()], no_opinion, most_links, collector))
    (_, first_size), (links, size) = from_scratch[0], min(from_scratch, key=lambda step: step[1])
    starts = [Advice(inlining=Cautious(LINK_POLICY)), Advice()]
    shipped = _sizes(link, starts, Policy.load(PRETRAINED_POLICY), 2 * most_links, collector)
    needed = next((str(own_links) for own_links, own_size in shipped if own_size <= size), "not reached")
    return [name, f"{size:,} ({size / first_size - 1:+.1%})", str(links), needed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.WHOLE_BUILD_NAMES, default=["fastText", "Lua"])
    parser.add_argument("--links", type=int, default=40, help="about how many the search from scratch gets")
    arguments = parser.parse_args()
    with local_collector() as collector:
        rows = [measure(name, arguments.links, collector) for name in arguments.only]
    print_table(["program", "size", "links from scratch", "links with the shipped weights"], rows)


if __name__ == "__main__":
    main()
