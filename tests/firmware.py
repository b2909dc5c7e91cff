"""A small image for Cortex-M or RISC-V, with its library in an archive, that runs under QEMU as its check."""

import shutil
from pathlib import Path

from command_line import ran
from scenarios import CASES
from whole_builds import Whole

BOARD = Path(__file__).parents[1] / "benchmarks" / "firmware"
_ARM, _RISCV = "-mcpu=cortex-m4 -mthumb", "-march=rv32imac -mabi=ilp32"
TOOLCHAINS = {
    "cortex-m-gcc": (f"arm-none-eabi-gcc {_ARM}", "-specs=nosys.specs -lgcc"),
    "cortex-m-clang": (f"clang-22 --target=thumbv7em-none-eabi {_ARM}", "-fuse-ld=lld"),
    "riscv-gcc": (f"riscv64-unknown-elf-gcc {_RISCV}", "-lgcc"),
    "riscv-clang": (
        f"clang-22 --target=riscv32-none-elf {_RISCV}",
        f"-fuse-ld=lld $(shell riscv64-unknown-elf-gcc {_RISCV} -print-libgcc-file-name)",
    ),
}
MAKEFILE = """
CC = $(LAUNCHER) {compiler}
LAUNCHER = trimtab-cc
FLAGS = -Os
AR = ar
program: board.o main.o runtime.o {more} libframes.a
\t$(CC) $(FLAGS) -nostdlib -T {script} $(filter %.o,$^) -L. -lframes {link} $(LINK) -Wl,-Map=map \\
\t\t-o $@ $(TRIMTAB_LDFLAGS)
\tcp $@ $@.bin
libframes.a: frames.o
\trm -f $@ && $(AR) rcs $@ $^
%.o: %.c
\t$(CC) $(FLAGS) -c $< -o $@ $(TRIMTAB_CFLAGS)
%.o: %.s
\t$(CC) -c $< -o $@
"""


class Firmware(Whole):
    def __init__(self, folder, toolchain, server=None):
        super().__init__(folder, "make -B", "sh check.sh program", server)
        shutil.copytree(CASES / "firmware", self.folder, dirs_exist_ok=True)
        self.toolchain, self.script = toolchain, f"{toolchain.rpartition('-')[0]}.ld"
        for name in ("board.c", "board.h", "check.sh", "sections.ld", self.script):
            shutil.copy(BOARD / name, self.folder)
        self.denied = {"unwinding", "fold-all"}
        self.add({})

    def add(self, sources):
        for name, text in sources.items():
            self.write(name, text)
        compiler, link = TOOLCHAINS[self.toolchain]
        more = " ".join(f"{Path(name).stem}.o" for name in sources)
        self.write("Makefile", MAKEFILE.format(compiler=compiler, link=link, more=more, script=self.script))

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def plainly(self, *words):
        """The image, built with no launcher."""
        ran("make", "-B", "LAUNCHER=", *words, cwd=self.folder)
        return (self.folder / "program").read_bytes()

    def painted(self):
        """The most stack that the image in the tree uses when it runs."""
        ran("sh", "check.sh", "program", cwd=self.folder)
        return int((self.folder / "program.printed").read_text().split()[-1])
