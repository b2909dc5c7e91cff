"""Csmith's programs must print the same with the outliner and without, on Cortex-M and on RV32, under QEMU."""

import argparse
import functools
import itertools
import random
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import WORK, print_table
from trimtab.runtime.outlining.assembler import assembled
from trimtab.runtime.outlining.outliner import outlined
from trimtab.runtime.outlining.verifier import Fault, verify
from trimtab.settings.models import cores

SAME, UNCHANGED, REFUSED, DIFFERENT = "same, outlined", "nothing to outline", "refused by the verifier", "different"
ENDLESS = "the plain program does not end"
_DEBUGGING = "-g0", "-g"
_BOARD = Path(__file__).with_name("firmware")
_CSMITH = "csmith", "--max-funcs", "4", "--max-block-depth", "3", "--no-packed-struct", "--no-argc"
_FOR_CSMITH = "-w", "-fwhole-program", "-I/usr/include/csmith", "-isystem/usr/include/newlib", "-Dprintf=print_checksum"
_QEMU = "-display none -monitor none -serial none -nic none -semihosting-config enable=on,target=native -kernel"
_PLAIN_SECONDS, _OUTLINED_SECONDS = 0.5, 30.0
_ANYWHERE = ("-fno-inline", "-ffunction-sections", "-fdata-sections", "-funwind-tables", "-fno-schedule-insns2")
_LIBRARY = """\
#include "board.h"
typedef __SIZE_TYPE__ size_t;
int print_checksum(const char *format, unsigned checksum) { board_print_number(checksum); board_exit(0); }
void *memcpy(void *to, const void *from, size_t n) { while (n--) ((char *)to)[n] = ((char *)from)[n]; return to; }
void *memset(void *to, int byte, size_t n) { while (n--) ((char *)to)[n] = byte; return to; }
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
"""


class Target(NamedTuple):
    name: str
    compiler: tuple[str, ...]
    emulator: str
    script: str
    flags: tuple[str, ...]
    """Those that only it has to choose from."""


TARGETS = (
    Target(
        "Cortex-M4",
        ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb"),
        "qemu-system-arm -M mps2-an386",
        "cortex-m.ld",
        ("-fno-section-anchors",),
    ),
    Target(
        "RV32",
        ("riscv64-unknown-elf-gcc", "-march=rv32imac", "-mabi=ilp32"),
        "qemu-system-riscv32 -M virt -bios none",
        "riscv.ld",
        ("-msave-restore",),
    ),
)
WAYS = [(target.name, debugging) for target in TARGETS for debugging in _DEBUGGING]


def _run(*argv: str | Path, folder: Path) -> str:
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout


def _printed(target: Target, assembly: str, folder: Path, seconds: float) -> bytes | None:
    """None if the program fails, or does not end."""
    (folder / "random.s").write_text(assembly)
    inputs = "random.s", folder.parent / f"{target.name}.o", "-lgcc"
    _run(*target.compiler, "-nostdlib", "-L", _BOARD, "-T", target.script, *inputs, "-o", "program", folder=folder)
    try:
        argv = [*target.emulator.split(), *_QEMU.split(), "program"]
        done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stderr


def _outcome(target: Target, flags: list[str], folder: Path) -> str:
    plain = _run(*target.compiler, *_FOR_CSMITH, *flags, "-S", "random.c", "-o", "-", folder=folder)
    smaller = outlined(plain, functools.partial(assembled, [*target.compiler, "-c", "-xassembler", "-"]))
    if smaller == plain:
        return UNCHANGED
    try:
        verify(plain, smaller)
    except Fault:
        return REFUSED
    if (expected := _printed(target, plain, folder, _PLAIN_SECONDS)) is None:
        return ENDLESS
    return SAME if _printed(target, smaller, folder, _OUTLINED_SECONDS) == expected else DIFFERENT


def compare(work: Path, targets: Sequence[Target], seed: int) -> dict[tuple[str, str], str]:
    """By target, and by whether it has -g. A program that went wrong stays in `work`."""
    folder, chance, outcomes = work / str(seed), random.Random(seed), {}
    folder.mkdir()
    _run(*_CSMITH, "--seed", str(seed), "-o", "random.c", folder=folder)
    for target, flags in ((target, _random_flags(target, chance)) for target in targets):
        for debugging in _DEBUGGING:
            outcomes[target.name, debugging] = _outcome(target, [*flags, debugging], folder)
            if outcomes[target.name, debugging] == ENDLESS:
                break
        if ENDLESS in outcomes.values():
            break
    if {REFUSED, DIFFERENT}.isdisjoint(outcomes.values()):
        shutil.rmtree(folder)
    return outcomes


def _random_flags(target: Target, chance: random.Random) -> list[str]:
    level = chance.choice(["-Os", "-Os", "-Oz", "-O2"])
    return [level, *(flag for flag in (*_ANYWHERE, *target.flags) if chance.random() < 0.5)]


def count(work: Path, wanted: int, workers: int) -> Counter[tuple[tuple[str, str], str]]:
    """By target, option for debugging and outcome, until so many have been outlined in each way."""
    (work / "library.c").write_text(_LIBRARY)
    for target in TARGETS:
        sources = "library.c", _BOARD / "board.c"
        flags = "-Os", "-fno-builtin", "-fno-tree-loop-distribute-patterns", "-I", _BOARD, "-nostdlib", "-r"
        _run(*target.compiler, *flags, *sources, "-o", f"{target.name}.o", folder=work)
    outcomes, seeds = Counter[tuple[tuple[str, str], str]](), itertools.count()
    with ProcessPoolExecutor(workers) as pool:
        while (missing := wanted - min(outcomes[way, SAME] for way in WAYS)) > 0:
            targets = [one for one in TARGETS if min(outcomes[(one.name, flag), SAME] for flag in _DEBUGGING) < wanted]
            for own in pool.map(functools.partial(compare, work, targets), itertools.islice(seeds, missing)):
                outcomes.update(own.items())
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000, help="to outline, for each target")
    parser.add_argument("--workers", type=int, default=cores())
    arguments, work = parser.parse_args(), (WORK / "outlining").absolute()
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    outcomes, columns = count(work, arguments.programs, arguments.workers), (SAME, UNCHANGED, REFUSED, DIFFERENT)
    rows = [[*way, *(f"{outcomes[way, column]:,}" for column in columns)] for way in WAYS]
    print_table(["target", "with", *columns], rows)
    if any(path.is_dir() for path in work.iterdir()):
        raise SystemExit(f"The programs that went wrong are in {work}.")


if __name__ == "__main__":
    main()
