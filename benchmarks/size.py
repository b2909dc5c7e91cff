"""Linked bytes of four real programs with --build: against the stock best, after edits, and what the link costs."""

import argparse
import os
import re
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pydantic

from benchmarks import programs
from benchmarks.common import TRIMTAB, WORK, print_table, trimtab
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.objects.linked import loadable_size
from trimtab.report.build_models import BuildReport
from trimtab.runtime.files import write_atomically

_STOCK_LINK = "-flto -Oz -fuse-ld=lld -Wl,--icf=safe,-O2"
_EDIT = '{ static volatile int edits; if (edits) __builtin_printf("edited %d", edits); }\n'
_RETURN_AFTER_A_STATEMENT = re.compile(r"(?<=;\n)(?=[ \t]+return\b)")
_EDITED_FILES = 5
_TIMINGS = 3


class Outcome(pydantic.BaseModel):
    report: BuildReport
    built_bytes: int
    """By the same command afterwards."""
    edited_bytes: int
    edited_stock_bytes: int
    link_time: float
    """Over that of the plain LTO link."""
    run_time: float
    """The check's CPU time, over the plain LTO program's."""


def _shell(command: str, **variables: str) -> None:
    subprocess.run(command, shell=True, check=True, env=os.environ | variables, stdout=subprocess.DEVNULL)


def _edit(tree: Path, project: Project) -> None:
    """Add a line to a function in the middle of each of the largest sources."""
    texts = {tree / name: (tree / name).read_text() for name in project.files()}
    places = {path: list(_RETURN_AFTER_A_STATEMENT.finditer(text)) for path, text in texts.items()}
    for path in sorted(filter(places.get, texts), key=lambda path: -len(texts[path]))[:_EDITED_FILES]:
        middle = places[path][len(places[path]) // 2].start()
        path.write_text(texts[path][:middle] + _EDIT + texts[path][middle:])


def _ratio(ours: Callable[[], object], plain: Callable[[], object], clock: Callable[[], float]) -> float:
    """Of the least times. They take turns, so that drift hits both alike."""

    def seconds(action: Callable[[], object]) -> float:
        started = clock()
        action()
        return clock() - started

    times = [(seconds(ours), seconds(plain)) for _ in range(_TIMINGS)]
    return min(first for first, _ in times) / min(second for _, second in times)


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(name: str, budget: str) -> Outcome:
    folder, (project, more_sources, check) = WORK / "size" / name, programs.described(name)
    shutil.rmtree(folder, ignore_errors=True)
    tree, workspace = shutil.copytree(project.fetch(), folder / "tree"), str(folder / "workspace")
    ours, stock = (folder / kind / name for kind in ("ours", "stock"))
    build = project.write_makefile(ours.parent, usable_clang(), *more_sources, tree=tree)
    options = ("--workspace", workspace, "--budget", budget, "--build", build, "--check", check, "--json")
    report = BuildReport.model_validate_json(trimtab("optimize", *options))
    if name in report.pretrained_on:
        raise SystemExit(f"{name} is no fair test: the shipped policy has seen it.")
    _shell(build, TRIMTAB_WORKSPACE=workspace)
    built_bytes = loadable_size(ours)

    _edit(tree, project)
    with_lto = project.with_flags("-flto", link=_STOCK_LINK)
    stock_build = with_lto.write_makefile(stock.parent, usable_clang(), *more_sources, tree=tree, launcher="")
    _shell(build, TRIMTAB_WORKSPACE=workspace)
    _shell(stock_build)

    def linking(program: Path) -> Callable[[], None]:
        return lambda: _shell(f"cd '{program.parent}' && rm {name} && make -s", TRIMTAB_WORKSPACE=workspace)

    def checking(program: Path) -> Callable[[], None]:
        return lambda: _shell(check.replace("{output}", f"'{program}'"))

    return Outcome(
        report=report,
        built_bytes=built_bytes,
        edited_bytes=loadable_size(ours),
        edited_stock_bytes=loadable_size(stock),
        link_time=_ratio(linking(ours), linking(stock), time.monotonic),
        run_time=_ratio(checking(ours), checking(stock), _children_seconds),
    )


def show(outcomes: dict[str, Outcome]) -> None:
    def ratios(report: BuildReport) -> tuple[float, float]:
        return report.options_bytes / report.stock_bytes, report.optimized_bytes / report.stock_bytes

    rows = []
    for name, outcome in outcomes.items():
        report, (by_options, in_all) = outcome.report, ratios(outcome.report)
        sizes = (f"{size:,}" for size in (report.baseline_bytes, report.stock_bytes, report.optimized_bytes))
        changes = (f"{change:+.1%}" for change in (in_all - 1, by_options - 1, in_all - by_options))
        rows.append([name, f"{report.seconds / 60:.0f}", *sizes, *changes])
    if outcomes.keys() >= set(programs.CXX_NAMES):
        columns = zip(*(ratios(outcomes[name].report) for name in programs.CXX_NAMES), strict=True)
        by_options, in_all = map(statistics.geometric_mean, columns)
        changes = (f"{change:+.1%}" for change in (in_all - 1, by_options - 1, in_all - by_options))
        rows.append(["C++ geometric mean", "", "", "", "", *changes])
    header = ["program", "minutes", "`-Oz`", "stock best", "trimtab", "beyond stock", "by link options", "by inlining"]
    print_table(header, rows)
    print_table(
        ["program", "built again", "gain left after edits", "link time", "run time"],
        (
            [
                name,
                f"{o.built_bytes:,}",
                f"{(o.edited_stock_bytes - o.edited_bytes) / (o.report.stock_bytes - o.report.optimized_bytes):.0%}",
                f"{o.link_time:.2f}",
                f"{o.run_time:.2f}",
            ]
            for name, o in outcomes.items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--only", nargs="*", choices=programs.NAMES, help="show the others as last measured")
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    files = {name: WORK / "size" / f"{name}.json" for name in programs.NAMES}
    for name in programs.NAMES if arguments.only is None else arguments.only:
        write_atomically(files[name], measure(name, arguments.budget).model_dump_json().encode())
    show({name: Outcome.model_validate_json(path.read_bytes()) for name, path in files.items() if path.exists()})


if __name__ == "__main__":
    main()
