"""What trimtab adds to compiling fastText: in collection, and in a worker's memory."""

import argparse
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.common import WORK, compile_all, local_collector, print_table, stored_units, trimtab
from benchmarks.timing import run_all, time_ratios
from trimtab.build.corpus import Corpus
from trimtab.collect.requests import Compile
from trimtab.report.models import Report
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Explore, Greedy
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.models import cores
from trimtab.workspace.folder import Workspace


def collection(corpus: Corpus) -> list[tuple[str, str]]:
    units = sorted(stored_units(corpus), key=lambda unit: -unit.files[0].stat().st_size)
    policy = Policy.load(PRETRAINED_POLICY)

    with local_collector() as collector, tempfile.TemporaryDirectory() as scratch:

        def collect(advisor: Advisor, traced: bool = False) -> None:
            compile_all(collector, [Compile(unit, Advice(inlining=advisor), traced) for unit in units])

        plain = [[u.compiler.path, *u.arguments(), "-w", "-c", "-o", f"{scratch}/{n}.o"] for n, u in enumerate(units)]
        collect(Greedy(policy))
        work: dict[str, Callable[[], object]] = {
            "plain": lambda: run_all(plain),
            "collection, sampled policy": lambda: collect(Explore(policy, 0)),
            "collection, greedy policy": lambda: collect(Greedy(policy)),
            "collection, traced for the search": lambda: collect(Greedy(policy), traced=True),
        }
        ratios = time_ratios(work, 7)
        statuses = (Path(f"/proc/{worker.pid}/status").read_text() for worker in psutil.Process().children())
        peak = max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses)
    rows = [(name, f"{ratio:.2f} times plain compiles of the bitcode") for name, ratio in ratios.items()]
    return [*rows, ("a worker's peak memory", f"{peak / 1024:.0f} MB")]


def demo(workspace: Path, budget: str) -> list[tuple[str, str]]:
    shutil.rmtree(workspace, ignore_errors=True)
    started = time.monotonic()
    given = ("--workspace", workspace, "--budget", budget, "--json")
    report = Report.model_validate_json(trimtab("optimize", "demo", *given))
    seconds = time.monotonic() - started
    busy = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / seconds / cores()
    return [
        ("the run", f"{report.optimized_bytes / report.baseline_bytes - 1:+.1%} in {seconds:.0f} s"),
        (f"use of {cores()} cores over the run", f"{busy:.0%}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="5m", help="of the run that comes first")
    parser.add_argument("--no-demo", action="store_true", help="use the workspace of the last one")
    arguments, workspace = parser.parse_args(), Workspace(WORK / "speed")
    rows = [] if arguments.no_demo else demo(workspace.folder, arguments.budget)
    rows += collection(Corpus.load(workspace.corpus))
    print_table(["what", "measured"], rows)


if __name__ == "__main__":
    main()
