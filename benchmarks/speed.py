"""What trimtab adds to compiling fastText: in collection, in a worker's memory, and in a user's build."""

import argparse
import contextlib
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

from benchmarks.common import LAUNCHER, WORK, print_table, trimtab
from trimtab.collect.advisors import Advisor, Explore, Greedy
from trimtab.collect.collector import Collector
from trimtab.collect.job import Job
from trimtab.collect.pool import Pool
from trimtab.corpus.corpus import Corpus
from trimtab.corpus.database import read_database
from trimtab.demo import prepare_demo
from trimtab.policy import PRETRAINED_POLICY
from trimtab.policy.policy import Policy
from trimtab.progress import Progress
from trimtab.results.report import Report
from trimtab.results.workspace import Workspace
from trimtab.settings import DEFAULTS
from trimtab.toolchain.link import Linker
from trimtab.toolchain.probe import probe_once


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
    with ThreadPoolExecutor(DEFAULTS.workers) as threads:
        list(threads.map(lambda argv: subprocess.run(argv, cwd=cwd, env=os.environ | variables, check=True), commands))


def collection(corpus: Corpus) -> list[tuple[str, str]]:
    modules = sorted(corpus.modules, key=lambda module: -(corpus.folder / module.file).stat().st_size)
    policy, compiler = Policy.load(PRETRAINED_POLICY), probe_once(Path(modules[0].compiler))

    def jobs(advisor: Advisor | None, traced: bool = False) -> list[Job]:
        return [Job(module, corpus.folder / module.file, compiler, advisor, 60, traced) for module in modules]

    with contextlib.closing(Pool(DEFAULTS.workers)) as pool, tempfile.TemporaryDirectory() as scratch:
        collector, never = Collector(pool, Progress()), float("inf")
        plain = [job.argv(Path(scratch, f"{index}.o")) for index, job in enumerate(jobs(None))]
        collector.collect("warm up", jobs(Greedy(policy)), until=never)
        work: dict[str, Callable[[], object]] = {
            "plain": lambda: _run_all(plain),
            "collection, sampled policy": lambda: collector.collect("", jobs(Explore(policy, 0)), until=never),
            "collection, greedy policy": lambda: collector.collect("", jobs(Greedy(policy)), until=never),
            "collection, traced for the search": lambda: collector.collect("", jobs(Greedy(policy), True), until=never),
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
    report = Report.model_validate_json(trimtab("demo", "--workspace", workspace, "--budget", budget, "--json"))
    seconds = time.monotonic() - started
    busy = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / seconds / DEFAULTS.workers
    return [
        ("the demo", f"{report.optimized_bytes / report.baseline_bytes - 1:+.1%} in {seconds:.0f} s"),
        (f"use of {DEFAULTS.workers} cores over the demo", f"{busy:.0%}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="5m", help="of the demo run that comes first")
    parser.add_argument("--no-demo", action="store_true", help="use the workspace of the last one")
    arguments, workspace = parser.parse_args(), Workspace(WORK / "speed")
    rows = [] if arguments.no_demo else demo(workspace.folder, arguments.budget)
    report = Report.model_validate_json((workspace.folder / "report.json").read_bytes())
    rows += [*collection(Corpus.load(workspace.corpus)), *launcher(workspace.folder, report)]
    print_table(["what", "measured"], rows)


if __name__ == "__main__":
    main()
