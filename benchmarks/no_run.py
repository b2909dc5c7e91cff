"""What trimtab-cc gives a build with the usual LTO flags, with no workspace, on programs that it was not trained on."""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks import programs
from benchmarks.common import STOCK_LINK, TRIMTAB, WORK, print_table
from trimtab.build.survey import usable_clang
from trimtab.objects.linked import loadable_size


def _seconds(command: str) -> float:
    started = time.monotonic()
    subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def _build(name: str, level: str, launcher: str) -> tuple[Path, float]:
    """The program, and the seconds that it took."""
    (project, more_sources, _), folder = programs.described(name), WORK / "no-run" / name / (launcher or "stock")
    with_lto = project.with_flags("-flto", level, link=f"{STOCK_LINK} {level}")
    return folder / name, _seconds(with_lto.write_makefile(folder, usable_clang(), *more_sources, launcher=launcher))


def stock_bytes(name: str) -> int:
    """With full LTO."""
    return loadable_size(_build(name, "-Oz", "")[0])


def measure(name: str, level: str) -> tuple[int, int, float]:
    """The stock size, the size through the launcher, and the ratio of the builds' times. Both must pass the check."""
    sizes, seconds = [], []
    for launcher in ("", "trimtab-cc"):
        program, build_seconds = _build(name, level, launcher)
        _seconds(programs.described(name).check.replace("{output}", f"'{program}'"))
        sizes.append(loadable_size(program))
        seconds.append(build_seconds)
    return sizes[0], sizes[1], seconds[1] / seconds[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.WHOLE_BUILD_NAMES, default=programs.WHOLE_BUILD_NAMES)
    parser.add_argument("--level", choices=("Oz", "Os"), default="Oz")
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    os.environ.pop("TRIMTAB_WORKSPACE", None)
    outcomes = {name: measure(name, f"-{arguments.level}") for name in arguments.only}
    rows = [
        [name, f"{stock:,}", f"{ours:,}", f"{ours / stock - 1:+.1%}", f"{build_time:.2f}"]
        for name, (stock, ours, build_time) in outcomes.items()
    ]
    if outcomes.keys() >= set(programs.CXX_NAMES):
        mean = statistics.geometric_mean(outcomes[name][1] / outcomes[name][0] for name in programs.CXX_NAMES)
        rows.append(["C++ geometric mean", "", "", f"{mean - 1:+.1%}", ""])
    print_table(["program", "stock", "through trimtab-cc", "change", "build time"], rows)


if __name__ == "__main__":
    main()
