"""What trimtab-cc adds to the time of compiles without LTO, and to a command that it passes through."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import programs
from benchmarks.common import LAUNCHER, WORK, print_table, trimtab
from benchmarks.timing import run_all, time_ratios
from trimtab.build.database import read_database
from trimtab.build.survey import usable_clang

_FOLDER = WORK / "launcher"
_BUILD_REPEATS, _COMMAND_REPEATS = 3, 40


def build_ratios(name: str) -> list[str]:
    source, workspace = programs.prepare(name)["source"], _FOLDER / name
    trimtab("optimize", source, "--workspace", workspace, "--rounds", 1, "--agent", "bc")
    entries = read_database(Path(source))
    plain = [[*entry.argv, "-w", "-o", str(_FOLDER / f"{number}.o")] for number, entry in enumerate(entries)]
    ours, cwd = [[str(LAUNCHER), *argv] for argv in plain], entries[0].directory
    work: dict[str, Callable[[], object]] = {
        "plain": lambda: run_all(plain, cwd),
        "replay": lambda: run_all(ours, cwd, TRIMTAB_WORKSPACE=str(workspace), TRIMTAB_STRICT="1"),
        "policy": lambda: run_all(ours, cwd, TRIMTAB_WORKSPACE=""),
    }
    return [name, str(len(entries)), *(f"{ratio:.2f}" for ratio in time_ratios(work, _BUILD_REPEATS).values())]


def added_milliseconds(argv: Sequence[str], workspace: Path | str) -> str:
    def seconds(*launcher: Path) -> float:
        started, environment = time.monotonic(), os.environ | {"TRIMTAB_WORKSPACE": str(workspace)}
        subprocess.run([*launcher, *argv], env=environment, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - started

    return f"{1000 * statistics.median(seconds(LAUNCHER) - seconds() for _ in range(_COMMAND_REPEATS)):.0f} ms"


def main() -> None:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    print_table(["program", "files", "replay", "shipped policy"], [build_ratios(name) for name in ("fastText", "Lua")])
    (source := _FOLDER / "empty.c").touch()
    rows = []
    for flags in ("-E", "-O2 -c"):
        argv = [str(usable_clang()), *flags.split(), str(source), "-o", str(_FOLDER / "empty")]
        rows.append([f"`clang {flags}`", *(added_milliseconds(argv, workspace) for workspace in ("", _FOLDER / "Lua"))])
    print_table(["passed through", "with no workspace", "with one"], rows)


if __name__ == "__main__":
    main()
