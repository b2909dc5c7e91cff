"""A Cortex-M0 image of a few files, built plainly and with a result that gives every file its options."""

import pytest
from edited_builds import Edited

GCC = "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb"
_CLANG = "clang-22 --target=thumbv6m-none-eabi"
TOOLCHAINS = {"gcc": (GCC, GCC, ""), "clang": (_CLANG, _CLANG, "-fuse-ld=lld")}
each_compiler = pytest.mark.parametrize("toolchain", TOOLCHAINS)
SCRIPT = """
ENTRY(start)
SECTIONS {
    .text : { KEEP(*(.header)) *(.text*) *(.rodata*) KEEP(*(.table)) *(.serial) }
    .data 0x20000000 : { *(.ramfunc*) *(.data*) *(.bss*) *(.noinit) }
}
"""
HELPER = "int helper(int x) { return x + 1; }"
START = {
    "start.c": "void main(void); void start(void) { main(); for (;;); }",
    "main.c": "int helper(int); volatile int sink; void main(void) { sink = helper(sink); }",
}


def image(folder, toolchain, sources, link="", level="-Os", own_flags=None):
    (folder / "image.ld").write_text(SCRIPT)
    flags, link = f"{level} -w -ffunction-sections -fdata-sections", f"-nostdlib -T image.ld -Wl,--gc-sections {link}"
    return Edited(folder, TOOLCHAINS[toolchain], START | sources, flags=flags, link=link, own_flags=own_flags)
