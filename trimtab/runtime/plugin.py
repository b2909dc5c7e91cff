"""Build the plugin for a compiler, test it, and keep it."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import re
import tempfile
from pathlib import Path

from trimtab.errors import CompileError, TimedOut, first_error
from trimtab.runtime.allocator import Allocator, Plan
from trimtab.runtime.channel import converse
from trimtab.runtime.files import cache_folder, digest, write_atomically
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run
from trimtab.runtime.questions import ALLOCATION
from trimtab.runtime.scores import read_scores, score_flags

SOURCE = Path(__file__).with_name("plugin.cpp")
_NEEDED_HEADER = "llvm/Target/RegisterTargetPassConfigCallback.h"
_BUILD = ("--driver-mode=g++", "-std=c++17", "-O1", "-DNDEBUG", "-fno-rtti", "-fno-exceptions", "-fPIC", "-shared")
_TIME_LIMIT = 300

# More values stay alive across the calls than any target has registers for.
_CROWDED = (
    "long use(long);\nlong crowded(long *p, int n) {\n"
    + "".join(f"  long v{i} = p[{i}];\n" for i in range(40))
    + "  while (n--) {\n"
    + "".join(f"    if (use(v{i}) & 1) v{i * 7 % 40} += v{i * 3 % 40} * v{i % 5};\n" for i in range(40))
    + "  }\n  return v0;\n}\n"
)


class NoPlugin(CompileError):
    """Its argument says why not, and what to install."""

    def __str__(self) -> str:
        return f"the advice needs trimtab's plugin, but {self.args[0]}"


@functools.cache
def plugin_for(compiler: Compiler) -> Path:
    path = _cached(compiler)
    if path.exists():
        return path
    try:
        headers = _headers(compiler)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                built = Path(scratch, "plugin.so")
                status, printed = run(
                    [compiler.path, *_BUILD, f"-I{headers}", str(SOURCE), "-o", str(built)], _TIME_LIMIT
                )
                if status != 0:
                    raise NoPlugin(f"it does not build against {headers} ({first_error(printed)})")
                _self_test(compiler, built)
                write_atomically(path, built.read_bytes())
    except (OSError, TimedOut) as error:
        raise NoPlugin(f"it cannot be built ({error})") from error
    return path


def why_no_plugin(compiler: Compiler) -> str | None:
    try:
        plugin_for(compiler)
    except NoPlugin as error:
        return str(error.args[0])
    return None


def describe(compiler: Compiler) -> str:
    """Without building anything."""
    try:
        return (
            "built, self-test byte-identical"
            if _cached(compiler).exists()
            else f"to be built from {_headers(compiler)}"
        )
    except NoPlugin as error:
        return f"none, as {error.args[0]}"


def _cached(compiler: Compiler) -> Path:
    return cache_folder() / "plugins" / f"{digest(compiler.identity, SOURCE.read_bytes())}.so"


def _headers(compiler: Compiler) -> Path:
    resources = Path(run([compiler.path, "-print-resource-dir"], _TIME_LIMIT).output.strip())  # PREFIX/lib/clang/N
    headers = resources.parent.parent.parent / "include"
    if (headers / _NEEDED_HEADER).exists():
        return headers
    found = re.match(r"\d+", resources.name)
    if found and int(found[0]) >= 22:
        raise NoPlugin(f"LLVM's headers are not in {headers}. Install them (on Debian: llvm-{found[0]}-dev)")
    raise NoPlugin(f"{compiler.version} is too old. Build with clang 22 (on Debian: clang-22 and llvm-22-dev)")


def _self_test(compiler: Compiler, plugin: Path) -> None:
    """Answering the plugin's defaults back must give the very object that a plain compile gives."""
    source, output, scores = (plugin.with_name(name) for name in ("crowded.c", "crowded.o", "scores"))
    source.write_text(_CROWDED)
    argv = [compiler.path, "-Oz", "-x", "c", "-c", str(source), "-o", str(output)]
    with (
        contextlib.suppress(OSError, CompileError, ValueError),
        Allocator(dict.fromkeys(ALLOCATION, Plan()), plugin.parent, plugin, opcodes=True) as allocator,
        tempfile.TemporaryFile() as log,
    ):
        run(argv, _TIME_LIMIT)
        plain = output.read_bytes()
        argv += [*allocator.flags, *score_flags(scores, plugin=True)]
        status = converse(argv, allocator.channels, log=log, time_limit=_TIME_LIMIT)
        asked = all(channel.steps for channel in allocator.advising.values())
        if status == 0 and asked and output.read_bytes() == plain and read_scores(scores, plugin=True):
            return
    raise NoPlugin(f"it fails its self-test with {compiler.version}. Check that LLVM's headers are of that version")
