"""In an image, a symbol that is placed or marked keeps its file as it is only where that symbol needs it."""

import pytest
from command_line import ran
from edited_builds import Edited

_GCC = "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb"
_CLANG = "clang-22 --target=thumbv6m-none-eabi"
TOOLCHAINS = {"gcc": (_GCC, _GCC, ""), "clang": (_CLANG, _CLANG, "-fuse-ld=lld")}
each_compiler = pytest.mark.parametrize("toolchain", TOOLCHAINS)
SCRIPT = """
ENTRY(start)
SECTIONS {
    .text : { KEEP(*(.header)) *(.text*) *(.rodata*) KEEP(*(.table)) *(.serial) }
    .data 0x20000000 : { *(.ramfunc*) *(.data*) *(.bss*) *(.noinit) }
}
"""
HELPER = "int helper(int x) { return x + 1; }"
START = "int helper(int); volatile int sink; void start(void) { sink = helper(sink); }"


def image(folder, toolchain, sources, link=""):
    (folder / "image.ld").write_text(SCRIPT)
    flags, link = "-Os -ffunction-sections -fdata-sections", f"-nostdlib -T image.ld -Wl,--gc-sections {link}"
    return Edited(folder, TOOLCHAINS[toolchain], {"start.c": START} | sources, flags=flags, link=link)


def placed(section, declaration, *attributes):
    listed = ", ".join([*attributes, f'section("{section}")'])
    return f"__attribute__(({listed})) {declaration}\n"


@each_compiler
@pytest.mark.parametrize(
    ("beside", "stays"),
    [
        (placed(".header", "const int header[2] = {7, 9};"), "header"),
        (placed(".table", "static const int entry = 5;", "used"), "entry"),
        (placed(".ramfunc.erase", "void erase(volatile int *flash) { *flash = 0; }"), None),
        ("__attribute__((used)) int for_debugger = 3; int *where(void) { return &for_debugger; }", None),
    ],
    ids=["a header", "a table's entry", "dead code for RAM", "a dead mark"],
)
def test_the_rest_of_the_file_joins_lto(tmp_path, toolchain, beside, stays):
    build = image(tmp_path, toolchain, {"helper.c": beside + HELPER})
    assert "helper" in build.plainly().symbols()
    names = {name.partition(".")[0] for name in build.advised().symbols()}
    assert ("helper" in names, stays is None or stays in names) == (False, True)


@each_compiler
def test_a_marked_variable_stays_though_lto_could_do_without_it(tmp_path, toolchain):
    source = "__attribute__((used)) int step = 3; int helper(int x) { return x + step; }"
    names = image(tmp_path, toolchain, {"helper.c": source}).plainly().advised().symbols()
    assert ("helper" in names, "step" in names) == (False, True)


@each_compiler
@pytest.mark.parametrize(
    "sources",
    [
        {
            "helper.c": "extern const int serial; int helper(int x) { return x + serial; }",
            "held.c": placed(".serial", "const int serial = 0;"),
        },
        {
            "helper.c": "void note(void); int helper(int x) { note(); return x; } void count(int *n) { *n = 77; }",
            "held.c": placed(".noinit", "static int serial;")
            + "void count(int *); void note(void) { count(&serial); }",
        },
    ],
    ids=["patched after the link", "read after a reset"],
)
def test_code_still_goes_to_a_placed_variable(tmp_path, toolchain, sources):
    def has_its_address(build):
        listed = ran("llvm-nm-22", "program", cwd=tmp_path).splitlines()
        address = next(int(line.split()[0], 16) for line in listed if line.endswith(" serial"))
        return f".word\t{address:#010x}" in ran("llvm-objdump-22", "-d", "program", cwd=tmp_path)

    assert image(tmp_path, toolchain, sources).assert_same(has_its_address)


@each_compiler
def test_a_table_keeps_its_order_across_files(tmp_path, toolchain):
    def entries(build):
        return [name for name in ran("llvm-nm-22", "-jn", "program", cwd=tmp_path).split() if "entry" in name]

    sources = {
        f"{name}.c": "".join(placed(".table", f"const int entry_{name}{n} = {n};", "used") for n in (2, 1))
        for name in "cab"
    }
    sources["a.c"] += 'const char version[] = "@(#)1";'  # which keeps it out of LTO, between two that may join
    assert len(image(tmp_path, toolchain, sources | {"helper.c": HELPER}).assert_same(entries)) == 6


@each_compiler
def test_a_wrapped_helper_of_the_compilers_keeps_only_its_wrapper(tmp_path, toolchain):
    sources = {
        "helper.c": "int helper(int x) { return 1000 / x; }",
        "divider.c": "int __wrap___aeabi_idiv(int a, int b) { return *(volatile int *)0x40000000 = a + b; }",
    }
    library = ran(*_GCC.split(), "-print-libgcc-file-name").strip()  # which has the real one
    build = image(tmp_path, toolchain, sources, f"-Wl,--wrap=__aeabi_idiv {library}").plainly().advised()
    assert "helper" not in build.symbols()
    assert "<__wrap___aeabi_idiv>" in ran("llvm-objdump-22", "--disassemble-symbols=start", "program", cwd=tmp_path)


@each_compiler
def test_what_a_kept_files_assembly_names_joins_lto(tmp_path, toolchain):
    sources = {
        "helper.c": f"int current; {HELPER}",
        "port.c": placed(".header", 'void enter(void) { __asm__("ldr r0, =current\\nbx lr"); }', "naked"),
    }
    names = image(tmp_path, toolchain, sources).plainly().advised().symbols()
    assert ("helper" in names, "current" in names) == (False, True)
