"""Which targets and object formats trimtab can measure."""

import re

from trimtab.runtime.commands.command import Command
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run

_TIME_LIMIT = 30
_OTHER_FORMATS = {
    "WebAssembly": r"^wasm",
    "Mach-O": r"-(apple|darwin|macho)",
    "COFF": r"-(windows|win32|mingw|cygwin|uefi|coff)",
    "XCOFF": r"-aix",
    "GOFF": r"-zos",
}
_CLANG_TARGETS = {
    "x86": r"x86_64|amd64|i[3-6]86",
    "Arm": r"(arm|thumb)(eb)?(v.*)?",
    "AArch64": r"aarch64(_be)?|arm64",
    "RISC-V": r"riscv(32|64)",
    "PowerPC": r"(powerpc|ppc)(64)?(le)?",
    "s390x": r"s390x|systemz",
    "LoongArch": r"loongarch64",
    "MIPS": r"mips(64)?(el)?",
    "AVR": r"avr",
    "MSP430": r"msp430",
}


def target_flags(command: Command) -> tuple[str, ...]:
    chosen = (option for option in command.options if re.match(r"--?target|--config", option[0]))
    return tuple(word for option in chosen for word in option)


def target_obstacle(compiler: Compiler, flags: tuple[str, ...], directory: str) -> str | None:
    """Why trimtab cannot work on what the compiler makes with these `target_flags`, or None if it can."""
    status, printed = run([compiler.path, *flags, "-dumpmachine"], _TIME_LIMIT, directory)
    if status or not printed.strip():
        return None  # the compile itself will say what is wrong
    triple = printed.split()[-1]
    for name, pattern in _OTHER_FORMATS.items():
        if re.search(pattern, triple) and not triple.endswith("-elf"):
            return f"its target, {triple}, has {name} objects, and trimtab reads only ELF"
    is_known = re.fullmatch("|".join(_CLANG_TARGETS.values()), triple.partition("-")[0])
    if compiler.toolchain.has_many_targets and not is_known:
        return f"its target, {triple}, is none of {', '.join(_CLANG_TARGETS)}"
    return None
