"""Programs built at -O2, under a limit on slowdown: their bytes, and their time apart from the run."""

import argparse
import dataclasses
import os
import random
import resource
import shlex
import shutil
import subprocess
from pathlib import Path

from benchmarks import programs
from benchmarks.common import TRIMTAB, WORK, print_table, trimtab
from benchmarks.firmware_size import Firmware
from trimtab.build.survey import usable_clang
from trimtab.collect.slowdown import Slowdown
from trimtab.report.build_models import BuildReport

_FOLDER = WORK / "slowdown"
_WORKLOADS, _TEXT = shlex.quote(str(Path(__file__).with_name("workloads"))), shlex.quote(str(_FOLDER / "text"))
_TRAINING = f"-input {_TEXT} -output {{output}}.model -thread 1 -verbose 0 -bucket 20000"
WORKLOADS = {
    "Lua": (f"{{output}} {_WORKLOADS}/orders.lua", f"{{output}} {_WORKLOADS}/life.lua"),
    "fastText": (
        f"{{output}} supervised {_TRAINING} -wordNgrams 2 -epoch 20",
        f"{{output}} skipgram {_TRAINING} -dim 40 -epoch 1",
    ),
    "LibSass": (f"{{output}} {_WORKLOADS}/grid.scss", f"{{output}} {_WORKLOADS}/themes.scss"),
}
"""A run sees only the first of each."""
IMAGE = "logger"
_PAIRS = 20


def _write_the_text() -> None:
    draw = random.Random(0)
    lines = (
        f"__label__{n % 9} {' '.join(f'w{draw.randrange(900) + n % 9 * 50}' for _ in range(20))}" for n in range(3000)
    )
    (_FOLDER / "text").write_text("\n".join(lines) + "\n")


def slowdown_of(workload: str, ours: Path, plain: Path) -> float:
    """The two share one core at the same time, so that the machine treats them alike. A run does not time them so."""
    core, ratios = min(os.sched_getaffinity(0)), list[float]()
    for number in range(_PAIRS):
        seconds, started = dict[Path, float](), dict[Path, subprocess.Popen[bytes]]()
        for program in (ours, plain)[:: 1 if number % 2 else -1]:
            command = f"taskset -c {core} {workload.replace('{output}', shlex.quote(str(program)))}"
            started[program] = subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL)
        for program, child in started.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            if child.wait():
                raise SystemExit(f"{child.args!r} failed.")
            seconds[program] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        ratios.append(seconds[ours] / seconds[plain])
    return Slowdown.of(ratios, 0.5).estimate


def _sizes(name: str, report: BuildReport) -> list[str]:
    assert report.speed
    stock = f"{report.stock_bytes:,} ({report.speed.stock_best})"
    ours = f"{report.optimized_bytes:,} ({report.optimized_bytes / report.stock_bytes - 1:+.1%})"
    fast = f"{len(report.speed.fast_functions):,}"
    return [name, f"{report.seconds / 60:.0f}", f"{report.baseline_bytes:,}", stock, ours, fast]


def measure(name: str, budget: str, compiler: Path) -> list[str]:
    folder, (project, more_sources, check), (seen, unseen) = _FOLDER / name, programs.described(name), WORKLOADS[name]
    shutil.rmtree(folder, ignore_errors=True)
    project, program = dataclasses.replace(project, level="-O2"), folder / "build" / name
    build = project.write_makefile(program.parent, compiler, *more_sources)
    commands = "--build", build, "--check", check, "--benchmark", seen
    printed = trimtab("optimize", *commands, "--workspace", folder / "workspace", "--budget", budget, "--json")
    plain = shutil.copy(program, folder / "plain")
    subprocess.run(build, shell=True, check=True, env=os.environ | {"TRIMTAB_WORKSPACE": str(folder / "workspace")})
    times = (f"{slowdown_of(workload, program, Path(plain)):+.1%}" for workload in (seen, unseen))
    return [*_sizes(name, BuildReport.model_validate_json(printed)), *times]


def measure_the_image(budget: str) -> list[str]:
    firmware = Firmware(f"{IMAGE}-gcc", _FOLDER / IMAGE, "LEVEL=-O2 -DCOUNTS_INSTRUCTIONS")
    count, cost = firmware.folder / "count.sh", firmware.folder / "cost"

    def instructions() -> int:
        subprocess.run(["sh", count, firmware.image, cost], check=True)
        return int(cost.read_text())

    firmware.build()
    before = instructions()
    report = firmware.optimize(budget, "--benchmark", f"sh {shlex.quote(str(count))} {{output}} {{cost}}")
    firmware.build_with_the_result()
    return [*_sizes(IMAGE, report), f"{instructions() / before - 1:+.1%}", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--only", nargs="+", choices=[*WORKLOADS, IMAGE], default=[*WORKLOADS, IMAGE])
    parser.add_argument("--compiler", type=Path, help="in the place of the newest clang")
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    _FOLDER.mkdir(parents=True, exist_ok=True)
    _write_the_text()
    compiler, budget = arguments.compiler or usable_clang(), arguments.budget
    rows = [measure_the_image(budget) if name == IMAGE else measure(name, budget, compiler) for name in arguments.only]
    header = "program", "minutes", "`-O2`", "stock best", "trimtab", "fast functions", "time", "on another workload"
    print_table(header, rows)


if __name__ == "__main__":
    main()
