"""What trimtab adds to compiling fastText: in collection, in a worker's memory, and in a user's build."""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.common import LAUNCHER, WORK, compile_all, local_collector, print_table, stored_units, trimtab
from trimtab.build.corpus import Corpus
from trimtab.build.database import read_database
from trimtab.build.demo import prepare_demo
from trimtab.build.link import Linker
from trimtab.execution.requests import Compile
from trimtab.report.models import Report
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Explore, Greedy
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.models import cores
from trimtab.workspace.folder import Workspace


def _ratios(work: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The least wall time of each, over that of the first. They take turns, so that drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(repeats):
        for name, action in work.items():
            started = time.monotonic()
            action()
            seconds[name].append(time.monotonic() - started)
    plain, *others = seconds
    return {name: min(seconds[name]) / min(seconds[plain]) for name in others}


def _run_all(commands: Sequence[Sequence[str]], cwd: str = ".", **variables: str) -> None:
    with ThreadPoolExecutor(cores()) as threads:
        list(threads.map(lambda argv: subprocess.run(argv, cwd=cwd, env=os.environ | variables, check=True), commands))


def collection(corpus: Corpus) -> list[tuple[str, str]]:
    units = sorted(stored_units(corpus), key=lambda unit: -unit.files[0].stat().st_size)
    policy = Policy.load(PRETRAINED_POLICY)

    with local_collector() as collector, tempfile.TemporaryDirectory() as scratch:

        def collect(advisor: Advisor, traced: bool = False) -> None:
            compile_all(collector, [Compile(unit, Advice(inlining=advisor), traced) for unit in units])

        plain = [[u.compiler.path, *u.arguments(), "-w", "-c", "-o", f"{scratch}/{n}.o"] for n, u in enumerate(units)]
        collect(Greedy(policy))
        work: dict[str, Callable[[], object]] = {
            "plain": lambda: _run_all(plain),
            "collection, sampled policy": lambda: collect(Explore(policy, 0)),
            "collection, greedy policy": lambda: collect(Greedy(policy)),
            "collection, traced for the search": lambda: collect(Greedy(policy), traced=True),
        }
        ratios = _ratios(work, 7)
        statuses = (Path(f"/proc/{worker.pid}/status").read_text() for worker in psutil.Process().children())
        peak = max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses)
    rows = [(name, f"{ratio:.2f} times plain compiles of the bitcode") for name, ratio in ratios.items()]
    return [*rows, ("a worker's peak memory", f"{peak / 1024:.0f} MB")]


def launcher(workspace: Path, report: Report) -> list[tuple[str, str]]:
    given = prepare_demo()
    entries = read_database(Path(given["source"]))
    with tempfile.TemporaryDirectory() as scratch:
        objects = [Path(scratch, f"{index}.o") for index in range(len(entries))]
        plain = [[*entry.argv, "-w", "-o", str(path)] for entry, path in zip(entries, objects, strict=True)]
        ours, cwd = [[str(LAUNCHER), *argv] for argv in plain], entries[0].directory
        work: dict[str, Callable[[], object]] = {
            "plain": lambda: _run_all(plain, cwd),
            "trimtab-cc, shipped policy": lambda: _run_all(ours, cwd, TRIMTAB_WORKSPACE=""),
            "trimtab-cc, workspace": lambda: _run_all(ours, cwd, TRIMTAB_WORKSPACE=str(workspace)),
        }
        ratios = _ratios(work, 3)
        size = Linker(given["link"], None, Path.cwd()).link(objects, Path(scratch, "program"), 60)
    rows = [(name, f"{ratio:.2f} times a plain build") for name, ratio in ratios.items()]
    return [*rows, ("bytes built / bytes reported", f"{size:,} / {report.optimized_bytes:,}")]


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
    report = Report.model_validate_json((workspace.folder / "report.json").read_bytes())
    rows += [*collection(Corpus.load(workspace.corpus)), *launcher(workspace.folder, report)]
    print_table(["what", "measured"], rows)


if __name__ == "__main__":
    main()
