"""Stop runs at random moments. The next plain build must be right, and the next run must go on."""

import argparse
import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import TRIMTAB, WORK, print_table
from trimtab.build.tree_lock import folders_built_in, locked
from trimtab.settings.models import cores
from trimtab.settings.optimize import OptimizeSettings

_SOURCES = {
    "main.c": "#include <stdio.h>\nint part(int), made(void);\n"
    'int main(int n, char **_) { printf("%d\\n", part(n) + made()); }',
    "part.c": "int part(int x) { return x * 3; }\nint spare(int x) { return x / 7 + x % 11; }",
    "made.in": "int made(void) { return 7; }",
}
_MAKEFILE = """
dist/app: app
\tmkdir -p dist && strip -o $@ app
app: main.o libparts.a
\t$(CC) $^ -o $@ && nm $@ > app.symbols
libparts.a: part.o made.o
\tar rcsD $@ $^
made.c: made.in
\tcat $< > $@
%.o: %.c
\t$(CC) -O2 -MD -c $<
clean:
\trm -rf app dist *.o *.a
-include *.d
"""
_CMAKE = """
cmake_minimum_required(VERSION 3.21)
project(app C)
add_custom_command(OUTPUT made.c COMMAND cat ${CMAKE_SOURCE_DIR}/made.in > made.c DEPENDS made.in)
add_library(parts STATIC part.c made.c)
add_executable(app main.c)
target_link_libraries(app parts)
add_custom_command(TARGET app POST_BUILD COMMAND nm app > app.symbols COMMAND strip -o app.stripped app)
"""
_AUTOMAKE = {
    "configure.ac": "AC_INIT([app],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\nAC_OUTPUT([Makefile])\n",
    "Makefile.am": "lib_LTLIBRARIES = libparts.la\nlibparts_la_SOURCES = part.c made.c\nbin_PROGRAMS = app\n"
    "app_SOURCES = main.c\napp_LDADD = libparts.la\n",
    "made.c": _SOURCES["made.in"],
}
_LAUNCHERS = "-DCMAKE_C_COMPILER_LAUNCHER=trimtab-cc -DCMAKE_C_LINKER_LAUNCHER=trimtab-cc"
_RUN = "from trimtab.pipeline.optimize import *; optimize(OptimizeSettings.model_validate_json(input()), Host())"
"""Without Prefect, whose start would take most of the time, and so get most of the stops."""
STOPS = ("TERM", "KILL", "full disk")


class Project(NamedTuple):
    files: dict[str, str]
    setup: str
    everything: str
    """The command for --build."""
    what_is_due: str
    check: str
    products: tuple[str, ...]


def _cmake(generator: str) -> Project:
    setup = f"cmake -G '{generator}' -Bout -DCMAKE_C_COMPILER=clang-22 -DCMAKE_C_FLAGS=-O2 {_LAUNCHERS}"
    products = "out/app", "out/app.stripped", "out/app.symbols"
    return Project(
        {"CMakeLists.txt": _CMAKE}, setup, "cmake --build out --clean-first", "cmake --build out", "out/app", products
    )


PROJECTS = {
    "Make": Project(
        {"Makefile": _MAKEFILE},
        "true",
        "make clean && make -j2 CC='trimtab-cc gcc'",
        "make CC=gcc",
        "dist/app",
        ("app", "dist/app", "app.symbols"),
    ),
    "CMake with Make": _cmake("Unix Makefiles"),
    "CMake with Ninja": _cmake("Ninja"),
    "libtool": Project(
        _AUTOMAKE,
        "autoreconf -i && ./configure CC=clang-22 CFLAGS=-O2",
        "make clean && make CC='trimtab-cc clang-22'",
        "make",
        "./app",
        (".libs/app", ".libs/libparts.so.0.0.0", ".libs/libparts.a"),
    ),
}


class Tree:
    """A project on a small disk of its own."""

    def __init__(self, project: Project, folder: Path) -> None:
        self._project, self._folder, self._workspace = project, folder / "tree", folder / "workspace"
        self._folder.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", self._folder], check=True)
        for name, text in (_SOURCES | project.files).items():
            (self._folder / name).write_text(text + "\n")
        if not self._shell(f"{project.setup} && {project.what_is_due}"):
            raise SystemExit(f"The plain build fails in {self._folder}. It needs CMake, Ninja, Automake and libtool.")
        self._plain, started = self._products(), time.monotonic()
        if self._start_a_run().wait():
            raise SystemExit(f"A run fails in {self._folder}.")
        self.seconds = time.monotonic() - started

    def _shell(self, command: str) -> bool:
        return not subprocess.run(command, shell=True, cwd=self._folder, capture_output=True).returncode

    def _products(self) -> list[bytes]:
        paths = (self._folder / name for name in self._project.products)
        return [path.read_bytes() if path.exists() else b"" for path in paths]

    def _start_a_run(self) -> subprocess.Popen[str]:
        settings = OptimizeSettings.of(
            build=self._project.everything,
            check=self._project.check,
            workspace=str(self._workspace),
            directory=str(self._folder),
            deny=["relocations", "unwinding", "fold-all", "pie", "frame-pointer", "code-generation"],
            problem="inlining",
            rounds=1,
            jobs=1,
        )
        run = subprocess.Popen(
            [sys.executable, "-c", _RUN], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        assert run.stdin
        with run.stdin:
            run.stdin.write(settings.model_dump_json())
        return run

    def stop_a_run(self, stop: str, seconds: float) -> str:
        """Says what went wrong, if anything did."""
        shutil.rmtree(self._workspace)
        run, filler = self._start_a_run(), self._folder / "filler"
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(seconds)
        if stop == "full disk":
            self._shell(f"cat /dev/zero > {filler.name}")
        else:
            run.send_signal(signal.Signals[f"SIG{stop}"])
        run.wait()
        (held,) = folders_built_in(self._project.everything, self._folder)
        with locked(held):  # the janitor holds it until it is done
            filler.unlink(missing_ok=True)
        if not (self._shell(self._project.what_is_due) and self._products() == self._plain):
            shutil.copytree(self._folder, self._folder.with_name(f"wrong-after-{seconds:.2f}"), symlinks=True)
            return "wrong build"
        return "next run fails" if self._start_a_run().wait() else "sound"


def measure(name: str, count: int, seed: int) -> Counter[tuple[str, str]]:
    tree, chance = (
        Tree(PROJECTS[name], WORK.absolute() / "stops" / name.replace(" ", "-")),
        random.Random(f"{seed} {name}"),
    )
    outcomes = Counter[tuple[str, str]]()
    for stop in itertools.islice(itertools.cycle(STOPS), count):
        moment = chance.uniform(0, tree.seconds)
        outcomes[stop, outcome := tree.stop_a_run(stop, moment)] += 1
        print(f"{name}, {stop} after {moment:.2f} s: {outcome}", file=sys.stderr)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=200, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--may-mount", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.may_mount:
        os.execvp("unshare", ["unshare", "-rm", sys.executable, "-m", "benchmarks.stops", *sys.argv[1:], "--may-mount"])
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    shutil.rmtree(WORK / "stops", ignore_errors=True)
    with ThreadPoolExecutor(cores()) as threads:
        found = list(
            threads.map(lambda name: measure(name, arguments.stops // len(PROJECTS), arguments.seed), PROJECTS)
        )

    def cell(outcomes: Counter[tuple[str, str]], stop: str) -> str:
        return f"{outcomes[stop, 'sound']} of {sum(count for (own, _), count in outcomes.items() if own == stop)}"

    print_table(
        ["sound, after", *STOPS],
        ([name, *(cell(own, stop) for stop in STOPS)] for name, own in zip(PROJECTS, found, strict=True)),
    )


if __name__ == "__main__":
    main()
