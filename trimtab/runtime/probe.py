"""Find out by experiment what a compiler can do. Version numbers are not trusted."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import tempfile
from pathlib import Path

from trimtab import toolchains
from trimtab.errors import CompileError, TimedOut, UserError
from trimtab.runtime.channel import Answerer, Header, converse
from trimtab.runtime.commands.command import LAUNCHERS
from trimtab.runtime.files import cache_folder, digest, read_json, write_json
from trimtab.runtime.process import run
from trimtab.runtime.questions import inlining

_TIME_LIMIT = 30

# At -Oz the compiler inlines `small` and leaves `large`, so a constant answer cannot pass the self-test.
_SOURCE = """
void use(int);
static int small(int x) { return x + 1; }
static void large(int x) { use(x); use(x * 3); use(x * 5); use(x * 7); }
void first(int x) { large(small(x)); use(0); }
void second(int x) { large(small(x) * 2); use(1); }
"""

INSTALL_HINT = "Build with clang 19 or later (on Debian: apt-get install clang-22)."


@dataclasses.dataclass(frozen=True)
class Compiler:
    path: str
    version: str
    identity: str
    """Changes when the compiler does."""
    default_slot: str | None
    """The feature that carries the compiler's own decision. None if the channel does not work."""
    family: str = toolchains.OTHER.name
    triple: str = ""
    """The target of a command that names none."""

    @property
    def toolchain(self) -> toolchains.Toolchain:
        return toolchains.BY_NAME[self.family]


def locate(name: str, directory: str = ".") -> Path | None:
    """The program that a build in `directory` means. Links are kept: clang++ is one, and differs.

    A link that puts a launcher in a compiler's place, as those of /usr/lib/ccache do, leads on to that compiler.
    """
    found = shutil.which(Path(directory, name).absolute() if "/" in name else name)
    if found and _is_launcher(found):
        others = (shutil.which(Path(name).name, path=folder) for folder in os.get_exec_path())
        found = next((other for other in others if other and not _is_launcher(other)), None)
    return Path(found).absolute() if found else None


def _is_launcher(program: str) -> bool:
    return Path(program).resolve().name in LAUNCHERS


def probe(path: Path) -> Compiler:
    try:
        lines = run([str(path), "--version"], _TIME_LIMIT).output.splitlines()
    except (OSError, TimedOut) as error:
        raise UserError(f"Cannot run {path} --version: {error}.") from error
    toolchain, identity = toolchains.recognise(lines), digest(*toolchains.identifying(lines), path.read_bytes())
    stated = next((line.removeprefix("Target: ") for line in lines if line.startswith("Target: ")), "")
    triple = run([str(path), "-dumpmachine"], _TIME_LIMIT).output.strip() if toolchain.programs else stated
    compiler = Compiler(str(path), lines[0] if lines else "unknown", identity, None, toolchain.name, triple)
    return dataclasses.replace(compiler, default_slot=_self_test(path)) if toolchain.takes_advice else compiler


def probe_once(path: Path) -> Compiler:
    """Like `probe`, but remembered until the file changes."""
    status = path.stat()
    note = (
        cache_folder()
        / "probes"
        / digest(str(path), f"{status.st_size} {status.st_mtime_ns}", *Compiler.__annotations__)
    )
    with contextlib.suppress(UserError, TypeError):
        return Compiler(**read_json(note))
    compiler = probe(path)
    if compiler.default_slot or not compiler.toolchain.takes_advice:  # the test may have failed on a busy machine
        with contextlib.suppress(OSError):
            write_json(note, dataclasses.asdict(compiler))
    return compiler


def _self_test(path: Path) -> str | None:
    """The feature which, answered back, gives the very object that a plain compile gives."""
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        source, output, base = (Path(scratch, name) for name in ("probe.c", "probe.o", "channel"))
        source.write_text(_SOURCE)
        argv = [str(path), "-Oz", "-x", "c", "-c", str(source), "-o", str(output)]
        with contextlib.suppress(OSError, CompileError, ValueError), tempfile.TemporaryFile() as log:
            run(argv, _TIME_LIMIT)
            plain = output.read_bytes()
            for slot in inlining.DEFAULT_SLOTS:
                echo = _Echo(slot)
                flags = inlining.channel_flags(base)
                status = converse(argv + flags, {base: echo.start}, log=log, time_limit=_TIME_LIMIT)
                if status == 0 and echo.asked and output.read_bytes() == plain:
                    return slot
    return None


@dataclasses.dataclass
class _Echo:
    slot: str
    asked: bool = False

    def start(self, header: Header) -> Answerer:
        self.asked = True
        layout = inlining.Inlining(header.features, self.slot, is_cxx=False)
        return lambda observation: layout.advice(layout.default(layout.observe(observation)))
