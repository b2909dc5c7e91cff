"""Linked bytes of real programs with --build: against the stock best, after edits, and what the build costs."""

import argparse
import itertools
import os
import re
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pydantic

from benchmarks import programs
from benchmarks.common import STOCK_LINK, TRIMTAB, WORK, print_table, trimtab
from benchmarks.gcc_stock import gcc_stock_bytes
from benchmarks.memory import sampled_memory
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.objects.linked import loadable_size
from trimtab.report.build_models import BuildReport
from trimtab.runtime.files import write_atomically
from trimtab.runtime.questions import inlining
from trimtab.settings.choices import Problem

_EDIT = '{ static volatile int edits; if (edits) __builtin_printf("edited %d", edits); }\n'
_RETURN_AFTER_A_STATEMENT = re.compile(r"(?<=;\n)(?=[ \t]+return\b)")
_EDITED_FILES = 5
_TIMINGS = 5
_EARLY_SECONDS = 300


class Later(pydantic.BaseModel):
    """What the user's own builds make of a result."""

    built_bytes: int
    """By the same command afterwards."""
    edited_bytes: int
    edited_stock_bytes: int
    build_time: float
    """Of the whole build, over that of the plain LTO build."""
    edited_build_time: float
    run_time: float
    """The check's CPU time, over the plain LTO program's."""


class Outcome(pydantic.BaseModel):
    report: BuildReport
    later: Later | None = None
    gcc_stock_bytes: int
    peak_memory: int
    """Bytes, of all the run's processes together."""


def _shell(command: str, **variables: str) -> None:
    subprocess.run(command, shell=True, check=True, env=os.environ | variables, stdout=subprocess.DEVNULL)


def _edit(tree: Path, project: Project) -> None:
    """Add a line to a function in the middle of each of the largest sources."""
    texts = {tree / name: (tree / name).read_text() for name in project.files()}
    places = {path: list(_RETURN_AFTER_A_STATEMENT.finditer(text)) for path, text in texts.items()}
    for path in sorted(filter(places.get, texts), key=lambda path: -len(texts[path]))[:_EDITED_FILES]:
        middle = places[path][len(places[path]) // 2].start()
        path.write_text(texts[path][:middle] + _EDIT + texts[path][middle:])


def _seconds(action: Callable[[], object], clock: Callable[[], float] = time.monotonic) -> float:
    started = clock()
    action()
    return clock() - started


def _ratio(ours: Callable[[], object], plain: Callable[[], object], clock: Callable[[], float]) -> float:
    """Of the least times. They take turns, so that drift hits both alike."""
    times = [(_seconds(ours, clock), _seconds(plain, clock)) for _ in range(_TIMINGS)]
    return min(first for first, _ in times) / min(second for _, second in times)


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _prepared(name: str) -> tuple[Path, str]:
    """The folder of a program's run, and its build command."""
    folder, (project, more_sources, _) = WORK / "size" / name, programs.described(name)
    shutil.rmtree(folder / "tree", ignore_errors=True)
    tree = shutil.copytree(project.fetch(), folder / "tree")
    return folder, project.write_makefile(folder / "ours", usable_clang(), *more_sources, tree=tree)


def measure_run(name: str, budget: str) -> BuildReport:
    shutil.rmtree(WORK / "size" / name, ignore_errors=True)
    (folder, build), check = _prepared(name), programs.described(name).check
    options = ("--workspace", folder / "workspace", "--budget", budget, "--build", build, "--check", check, "--json")
    report = BuildReport.model_validate_json(trimtab("optimize", *options))
    if name in report.pretrained_on:
        raise SystemExit(f"{name} is no fair test: the shipped policy has seen it.")
    return report


def measure_later(name: str) -> Later:
    """With the workspace that the last run left."""
    (folder, build), (project, more_sources, check) = _prepared(name), programs.described(name)
    tree, workspace = folder / "tree", str(folder / "workspace")
    ours, stock = (folder / kind / name for kind in ("ours", "stock"))
    build_seconds = _seconds(lambda: _shell(build, TRIMTAB_WORKSPACE=workspace))
    built_bytes = loadable_size(ours)

    _edit(tree, project)
    with_lto = project.with_flags("-flto", link=STOCK_LINK)
    stock_build = with_lto.write_makefile(stock.parent, usable_clang(), *more_sources, tree=tree, launcher="")
    edited_seconds = _seconds(lambda: _shell(build, TRIMTAB_WORKSPACE=workspace))
    stock_seconds = _seconds(lambda: _shell(stock_build))

    def checking(program: Path) -> Callable[[], None]:
        return lambda: _shell(check.replace("{output}", f"'{program}'"))

    return Later(
        built_bytes=built_bytes,
        edited_bytes=loadable_size(ours),
        edited_stock_bytes=loadable_size(stock),
        build_time=build_seconds / stock_seconds,
        edited_build_time=edited_seconds / stock_seconds,
        run_time=_ratio(checking(ours), checking(stock), _children_seconds),
    )


def _shares(report: BuildReport) -> list[float]:
    """The size over the stock best: with link options, and then with settings, inlining and passes added in turn."""
    by_inlining, by_passes = (
        sum(done.saved_bytes for done in report.rounds if done.problem == problem)
        for problem in (inlining.NAME, Problem.PASSES)
    )
    last = report.optimized_bytes
    sizes = report.options_bytes, last + by_passes + by_inlining, last + by_passes, last
    return [size / report.stock_bytes for size in sizes]


def _early_share(report: BuildReport) -> str:
    """Of the gain beyond the stock best, by the rounds that had ended."""
    early = [done.estimated_bytes for done in report.rounds if done.ended <= _EARLY_SECONDS]
    early_gain = report.stock_bytes - min([*early, report.stock_bytes])
    return f"{early_gain / (report.stock_bytes - report.optimized_bytes):.0%}"


def _changes(shares: Sequence[float]) -> list[str]:
    steps = (after - before for before, after in itertools.pairwise([1, *shares]))
    return [f"{change:+.1%}" for change in (shares[-1] - 1, *steps)]


def show(outcomes: dict[str, Outcome]) -> None:
    rows, later_rows = [], []
    for name, outcome in outcomes.items():
        report, later = outcome.report, outcome.later
        sizes = outcome.gcc_stock_bytes, report.baseline_bytes, report.stock_bytes, report.optimized_bytes
        costs = f"{report.seconds / 60:.0f}", f"{outcome.peak_memory / 1e9:.1f}"
        rows.append([name, *costs, *(f"{size:,}" for size in sizes), *_changes(_shares(report)), _early_share(report)])
        if later:
            left = (later.edited_stock_bytes - later.edited_bytes) / (report.stock_bytes - report.optimized_bytes)
            times = (f"{ratio:.2f}" for ratio in (later.build_time, later.edited_build_time, later.run_time))
            later_rows.append([name, f"{later.built_bytes:,}", f"{left:.0%}", *times])
    if outcomes.keys() >= set(programs.CXX_NAMES):
        columns = zip(*(_shares(outcomes[name].report) for name in programs.CXX_NAMES), strict=True)
        rows.append(["C++ geometric mean", *[""] * 6, *_changes(list(map(statistics.geometric_mean, columns))), ""])
    earners = ["link options", "settings", "inlining", "passes", "in five minutes"]
    columns_of_sizes = "GCC's stock best", "as built", "stock best", "trimtab", "beyond stock"
    print_table(["program", "minutes", "GB", *columns_of_sizes, *earners], rows)
    print_table(
        ["program", "built again", "gain left after edits", "build time", "after edits", "run time"], later_rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--only", nargs="*", choices=programs.ALL_NAMES, help="show the others as last measured")
    parser.add_argument(
        "--sizes-alone", action="store_true", help="leave out the builds, edits and timings after the run"
    )
    parser.add_argument("--later-alone", action="store_true", help="do only those, with the last run's workspace")
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    files = {name: WORK / "size" / f"{name}.json" for name in programs.ALL_NAMES}
    for name in programs.WHOLE_BUILD_NAMES if arguments.only is None else arguments.only:
        if arguments.later_alone:
            outcome = Outcome.model_validate_json(files[name].read_bytes())
        else:
            with sampled_memory() as memory:
                report = measure_run(name, arguments.budget)
            outcome = Outcome(report=report, gcc_stock_bytes=gcc_stock_bytes(name), peak_memory=max(memory))
        outcome.later = None if arguments.sizes_alone else measure_later(name)
        write_atomically(files[name], outcome.model_dump_json().encode())
    show({name: Outcome.model_validate_json(path.read_bytes()) for name, path in files.items() if path.exists()})


if __name__ == "__main__":
    main()
