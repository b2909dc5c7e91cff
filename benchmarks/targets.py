"""Link programs with LTO for x86-64, Cortex-M and RISC-V, as units that can be advised."""

import functools
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.link_units import LinkUnit
from trimtab.build.survey import usable_clang
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.code_generation import WITHOUT_FRAME_POINTER
from trimtab.runtime.probe import Compiler, probe_once
from trimtab.runtime.published import Query
from trimtab.runtime.safeguards.changes import Permit
from trimtab.searches.flags.llvm_settings import space_of
from trimtab.searches.passes.tweaks import tweaks_for
from trimtab.searches.space import Space, Tweak, TweakKind

_CHECKS = Path(__file__).with_name("checks")
_NEWLIB_HEADERS = "-idirafter/usr/include/newlib"
_QEMU = "qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -nic none"


def _printed(*argv: str) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


@functools.cache
def _clang() -> Compiler:
    return probe_once(usable_clang())


@functools.cache
def _newlib() -> list[str]:
    asking = "arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb"
    return [_printed(*asking, f"-print-file-name=lib{name}.a") for name in ("m", "c", "nosys", "gcc")]


class Target(NamedTuple):
    name: str
    machine: str
    flags: tuple[str, ...]
    gcc: tuple[str, ...]
    """With its own flags."""

    @property
    def is_hosted(self) -> bool:
        return self.machine == "EM_X86_64"

    def cxx_headers(self, option: str = "-stdlib++-isystem") -> list[str]:
        """Those for Arm serve any 32-bit target, for a program that is never run."""
        if self.is_hosted:
            return []
        folder = max(Path("/usr/include/newlib/c++").iterdir())
        return [f"{option}{own}" for own in (folder, folder / "arm-none-eabi")]

    def compile(self, source: Path, output: Path, *flags: str) -> None:
        _printed(_clang().path, *self.flags, "-Oz", "-flto", "-w", *flags, "-c", str(source), "-o", str(output))

    def link_command(self, objects: Sequence[Path], output: Path) -> list[str]:
        """For Cortex-M, this first compiles the start-up code beside the output."""
        argv = [_clang().path, *self.flags, "-Oz", "-flto", "-fuse-ld=lld", "-Wl,--gc-sections,--icf=safe,-O2"]
        argv += [*map(str, objects), "-o", str(output)]
        if self.is_hosted:
            return [*argv, "-lm"]
        self.compile(_CHECKS / "cortex_m.c", start := output.with_suffix(".start.o"), "-fno-lto")
        return [*argv, "-Qunused-arguments", "-nostdlib", "-T", str(_CHECKS / "cortex_m.ld"), str(start), *_newlib()]

    def run_command(self, program: Path) -> list[str]:
        emulator = [*_QEMU.split(), "-semihosting-config", "enable=on,target=native", "-kernel"]
        return [*([] if self.is_hosted else emulator), str(program)]

    def link_plainly(self, argv: Sequence[str], replica: Path) -> LinkUnit:
        _printed(*argv, f"-Wl,--reproduce={replica}")
        return self.unit_of(replica)

    def unit_of(self, replica: Path, *, is_cxx: bool = False) -> LinkUnit:
        lld, slot = probe_once(Path(_printed(_clang().path, "-print-prog-name=ld.lld"))), _clang().default_slot
        assert slot
        return LinkUnit(
            name=self.name,
            identity=replica.stem,
            query=Query("", self.name, (), lld.identity, ()),
            compiler=lld,
            clang=_clang(),
            is_cxx=is_cxx,
            files=(replica,),
            lto=Lto("full", slot, is_cxx),
        )

    def settings(self, unit: LinkUnit) -> Space:
        return space_of(unit, self.machine, Permit())

    def tweaks(self, *, has_priorities: bool = False) -> tuple[Tweak, ...]:
        kinds = [kind for kind in TweakKind if has_priorities or kind is not TweakKind.PRIORITY]
        return tweaks_for(self.machine, kinds, WITHOUT_FRAME_POINTER if self.is_hosted else None)


X86_64 = Target("x86-64", "EM_X86_64", ("-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"), ("gcc-12",))
CORTEX_M = Target(
    "Cortex-M4",
    "EM_ARM",
    (
        "--target=thumbv7em-none-eabi",
        "-mcpu=cortex-m4",
        "-mfloat-abi=soft",
        "-fshort-enums",
        _NEWLIB_HEADERS,
    ),
    ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb"),
)
RISC_V = Target(
    "RV32",
    "EM_RISCV",
    ("--target=riscv32-unknown-elf", "-march=rv32imac", _NEWLIB_HEADERS),
    ("riscv64-unknown-elf-gcc", "-march=rv32imac", "-mabi=ilp32", "-isystem/usr/include/newlib"),
)
"""There is no C library for it, so its programs can only be measured."""
