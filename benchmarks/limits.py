"""How the time to read a database grows with its entries, and how input past each limit is refused."""

import os
import resource
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import LAUNCHER, TRIMTAB, WORK, print_table
from trimtab.build.database import DATABASE, MAX_COMMAND
from trimtab.build.source import Source
from trimtab.build.survey import usable_clang
from trimtab.runtime.commands import response_files
from trimtab.runtime.files import MAX_JSON_BYTES, write_json

MEMORY_CAP = 10**9
_SIZES = (5_000, 50_000)

# Real clang, except that it asks without end about a file named endless.c.
_FLOODING = """#!{python}
import json, os, sys, threading
base = next((word.partition("=")[2] for word in sys.argv if "channel-base=" in word), None)
if not (base and "endless.c" in sys.argv):
    os.execv({clang!r}, [{clang!r}, *sys.argv[1:]])
names = ["callee_basic_block_count", "callee_conditionally_executed_blocks", "inlining_default"]
header = {{"features": [{{"name": name, "type": "int64_t", "shape": [1]}} for name in names]}}
threading.Thread(target=open(base + ".in", "rb").read, daemon=True).start()
with open(base + ".out", "wb") as questions:
    questions.write(json.dumps(header).encode() + b"\\n")
    while True:
        questions.write(b'{{"observation":0}}\\n' + bytes(24) + b"\\n")
"""


def _entry(folder: Path, number: int, *more: str) -> dict[str, str]:
    """As CMake writes one."""
    source, output = f"{folder}/src/part{number % 97}/file{number}.cc", f"CMakeFiles/app.dir/file{number}.cc.o"
    flags = [f"-I{folder}/include/part{part}" for part in range(6)] + ["-DNDEBUG", '-DNAME="app"', "-Wall", "-Oz"]
    command = shlex.join(["clang++-22", *flags, *more, "-MD", "-MF", f"{output}.d", "-o", output, "-c", source])
    return {"directory": str(folder), "file": source, "command": command}


def _extract(folder: Path, *flags: str) -> list[object]:
    write_json(folder / DATABASE, [_entry(folder, 0, *flags)])
    return [TRIMTAB, "extract", folder, "--out", folder / "corpus"]


def _large_database(folder: Path) -> list[object]:
    argv = _extract(folder)
    os.truncate(folder / DATABASE, MAX_JSON_BYTES + 1)
    return argv


def _nested_files(folder: Path) -> list[object]:
    (folder / "flags").write_text("@flags @flags")
    return _extract(folder, "@flags")


def _large_file(folder: Path) -> list[object]:
    (folder / "flags").write_text("-g " * (response_files.MAX_BYTES // 3 + 1))
    return _extract(folder, "@flags")


def _endless_questions(folder: Path) -> list[object]:
    (folder / "endless.c").touch()
    (folder / "clang").write_text(_FLOODING.format(python=sys.executable, clang=str(usable_clang())))
    (folder / "clang").chmod(0o755)
    return [LAUNCHER, folder / "clang", "-Oz", "-c", "endless.c"]


PAST_THE_LIMIT: dict[str, Callable[[Path], list[object]]] = {
    "a database's size": _large_database,
    "a command's length": lambda folder: _extract(folder, "-D" + "x" * MAX_COMMAND),
    "nesting of response files": _nested_files,
    "size of response files": _large_file,
    "decisions in a module": _endless_questions,
}


def refusal(limit: str, folder: Path) -> tuple[float, str]:
    """The seconds that it takes with MEMORY_CAP bytes of address space, and the message."""
    folder.mkdir(parents=True)
    argv, started = list(map(str, PAST_THE_LIMIT[limit](folder))), time.monotonic()
    done = subprocess.run(
        argv,
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
    )
    return time.monotonic() - started, done.stderr.strip().replace(f"{folder}/", "")


def reading_seconds(folder: Path, entries: int) -> float:
    """CPU time to read a database and plan every entry."""
    write_json(folder / DATABASE, [_entry(folder, number) for number in range(entries)])
    started = time.process_time()
    assert len(Source(folder)) == entries
    return time.process_time() - started


def main() -> None:
    folder = WORK / "limits"
    shutil.rmtree(folder, ignore_errors=True)
    seconds = [reading_seconds(folder, entries) for entries in _SIZES]
    rows = ([f"{n:,}", f"{own:.1f} s", f"{own / seconds[0]:.1f}"] for n, own in zip(_SIZES, seconds, strict=True))
    print_table(["entries", "CPU time", "ratio"], rows)
    refusals = {limit: refusal(limit, folder / str(number)) for number, limit in enumerate(PAST_THE_LIMIT)}
    print_table(
        ["past the limit on", "refused in", "message"], ([n, f"{s:.1f} s", m] for n, (s, m) in refusals.items())
    )


if __name__ == "__main__":
    main()
