"""Linked bytes of four real programs without LTO: with thresholds, the shipped policy, and a run on a SOURCE."""

import argparse
import resource
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

import pydantic

from benchmarks import programs
from benchmarks.common import WORK, compile_all, earned, local_collector, print_table, stored_units, trimtab
from trimtab.build.corpus import Corpus
from trimtab.build.link import Linker
from trimtab.collect.requests import Compile
from trimtab.report.models import Report
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Greedy
from trimtab.runtime.files import write_atomically
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.published import CURRENT
from trimtab.workspace.folder import Workspace

THRESHOLDS = (15, 25, 50)
_TIME_LIMIT = 600.0
_TIMINGS = 7


class Outcome(pydantic.BaseModel):
    report: Report
    thresholds: dict[int, int]
    shipped_policy: int
    run_time: dict[str, float]
    """CPU time of the check, over the -Oz program's."""


def _build(corpus: Corpus, linker: Linker, output: Path, advisor: Advisor | None, *flags: str) -> int:
    requests = [Compile(unit, Advice(flags, advisor), traced=False) for unit in stored_units(corpus)]
    with local_collector() as collector:
        compiles = compile_all(collector, requests)
    objects = [output.parent / "objects" / f"{index}.o" for index in range(len(compiles))]
    for path, compiled in zip(objects, compiles, strict=True):
        write_atomically(path, compiled.object_code)
    size = linker.link(objects, output, _TIME_LIMIT)
    linker.check(objects, output, _TIME_LIMIT)
    return size


def _run_times(linker: Linker, built: dict[str, Path]) -> dict[str, float]:
    seconds = defaultdict(list)
    for _ in range(_TIMINGS):
        for name, program in built.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            linker.check([], program, _TIME_LIMIT)
            seconds[name].append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return {name: min(times) / min(seconds["-Oz"]) for name, times in seconds.items()}


def measure(name: str, budget: str) -> Outcome:
    folder, given = WORK / "source-size" / name, programs.prepare(name)
    shutil.rmtree(folder, ignore_errors=True)
    workspace, linker = Workspace(folder / "workspace"), Linker(given["link"], given["check"], Path.cwd())
    options = ("--workspace", workspace.folder, "--budget", budget, "--link", given["link"], "--check", given["check"])
    report = Report.model_validate_json(trimtab("optimize", given["source"], *options, "--json"))
    if name in report.pretrained_on or report.skipped:
        raise SystemExit(f"{name} is no fair test: the shipped policy has seen it, or modules were skipped.")
    corpus, built = Corpus.load(workspace.corpus), {kind: folder / kind for kind in ("-Oz", "shipped", "run")}
    _build(corpus, linker, built["-Oz"], None)
    shutil.copy(workspace.folder / CURRENT / "program", built["run"])
    return Outcome(
        report=report,
        thresholds={
            limit: _build(corpus, linker, folder / "threshold", None, "-mllvm", f"-inline-threshold={limit}")
            for limit in THRESHOLDS
        },
        shipped_policy=_build(corpus, linker, built["shipped"], Greedy(PRETRAINED_POLICY)),
        run_time=_run_times(linker, built),
    )


def _sizes(outcome: Outcome) -> tuple[int, int, int]:
    return min(outcome.thresholds.values()), outcome.shipped_policy, outcome.report.optimized_bytes


def show(outcomes: dict[str, Outcome]) -> None:
    rows = [
        [name, f"{o.report.baseline_bytes:,}", *(f"{n:,} ({n / o.report.baseline_bytes - 1:+.1%})" for n in _sizes(o))]
        for name, o in outcomes.items()
    ]
    if outcomes.keys() >= set(programs.CXX_NAMES):
        ratios = [[n / outcomes[k].report.baseline_bytes for n in _sizes(outcomes[k])] for k in programs.CXX_NAMES]
        means = (statistics.geometric_mean(column) - 1 for column in zip(*ratios, strict=True))
        rows.append(["C++ geometric mean", "", *(f"{mean:+.1%}" for mean in means)])
    print_table(["program", "`-Oz`", "best threshold", "shipped policy", "after a run"], rows)
    print_table(
        ["program", "run time, shipped policy", "run time, after a run", "estimated / linked saving", "minutes used"],
        (
            [
                name,
                *(f"{o.run_time[kind]:.2f}" for kind in ("shipped", "run")),
                f"{o.report.estimated_saved_bytes / (o.report.baseline_bytes - o.report.optimized_bytes):.2f}",
                f"{o.report.seconds / 60:.1f}",
            ]
            for name, o in outcomes.items()
        ),
    )
    stages = ("start", "search", "policy", "explore")
    print_table(["program", *stages], ([name, *(_earned(o.report, s) for s in stages)] for name, o in outcomes.items()))


def _earned(report: Report, stage: str) -> str:
    return earned(done for done in report.rounds if done.stage == stage)


def draw(outcomes: dict[str, Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, outcome in outcomes.items():
        compiles, saved = [0], [0.0]
        for done in outcome.report.rounds:
            compiles.append(compiles[-1] + done.compiles)
            saved.append(saved[-1] + 100 * done.saved_bytes / outcome.report.baseline_bytes)
        axes.plot(compiles[1:], saved[1:], marker=".", label=name)
    axes.set(xscale="log", xlabel="module compiles", ylabel="bytes saved, % of -Oz", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--only", nargs="*", choices=programs.NAMES, help="show the others as last measured")
    arguments = parser.parse_args()
    files = {name: WORK / "source-size" / f"{name}.json" for name in programs.NAMES}
    for name in programs.NAMES if arguments.only is None else arguments.only:
        write_atomically(files[name], measure(name, arguments.budget).model_dump_json().encode())
    outcomes = {name: Outcome.model_validate_json(path.read_bytes()) for name, path in files.items() if path.exists()}
    show(outcomes)
    draw(outcomes, WORK / "source-size" / "progress.png")
    print(f"The chart is {WORK / 'source-size' / 'progress.png'}.")


if __name__ == "__main__":
    main()
