"""In an image, a symbol that is placed or marked keeps its file as it is only where that symbol needs it."""

import functools
import re

import pytest
from command_line import ran
from edited_images import GCC, HELPER, each_compiler, image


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
        {
            "helper.c": "extern const int serial; int helper(int x) { return x + serial; }",
            "held.c": placed(".noinit", "const int serial;"),
        },
    ],
    ids=["patched after the link", "read after a reset", "left by a loader"],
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
    library = ran(*GCC.split(), "-print-libgcc-file-name").strip()  # which has the real one
    build = image(tmp_path, toolchain, sources, f"-Wl,--wrap=__aeabi_idiv {library}").plainly().advised()
    assert "helper" not in build.symbols()
    assert "<__wrap___aeabi_idiv>" in ran("llvm-objdump-22", "--disassemble-symbols=main", "program", cwd=tmp_path)


@each_compiler
def test_what_a_kept_files_assembly_names_joins_lto(tmp_path, toolchain):
    sources = {
        "helper.c": f"int current; {HELPER}",
        "port.c": placed(".header", 'void enter(void) { __asm__("ldr r0, =current\\nbx lr"); }', "naked"),
    }
    names = image(tmp_path, toolchain, sources).plainly().advised().symbols()
    assert ("helper" in names, "current" in names) == (False, True)


@each_compiler
def test_a_table_with_namesakes_keeps_its_order(tmp_path, toolchain):
    entries = {"a.c": "static const int entry", "b.c": "const int other", "c.c": "static const int entry"}
    sources = {name: placed(".table", f"{entry} = 0x7777770{name[0]};", "used") for name, entry in entries.items()}
    table = b"\x0awww\x0bwww\x0cwww"
    build = image(tmp_path, toolchain, sources | {"helper.c": HELPER})
    assert build.assert_same(lambda _: table in (tmp_path / "program").read_bytes())


@each_compiler
def test_nothing_is_drawn_into_code_that_runs_before_the_hardware_is_ready(tmp_path, toolchain):
    sources = {
        "main.c": "void enable(void), work(void); void main(void) { enable(); work(); for (;;); }",
        "system.c": "void enable(void) { *(volatile int *)0xE000ED88 |= 15 << 20; }",
        "work.c": "int helper(int); volatile int sink; void work(void) { sink = helper(sink); }",
        "helper.c": HELPER,
    }
    build = image(tmp_path, toolchain, sources)
    build.assert_same(lambda build: (build.code_of("start"), build.code_of("main")))
    assert "helper" not in build.symbols()


@each_compiler
def test_a_wrapper_for_floating_point_is_still_called(tmp_path, toolchain):
    sources = {
        "helper.c": "float scale(float, float); int helper(int x) { return scale(1e-30f, 1e-10f) == 0; }",
        "scale.c": "float scale(float a, float b) { return a * b; }",
        "float.c": "int __wrap___aeabi_fmul(int a, int b) { return 0; }",
    }
    library = ran(*GCC.split(), "-print-libgcc-file-name").strip()
    build = image(tmp_path, toolchain, sources, f"-Wl,--wrap=__aeabi_fmul {library}")
    assert build.assert_same(lambda build: build.code_of("scale"))


ERASE = "void erase(volatile int *flash, int n) {{ {} }}"
ERASING = "void erase(volatile int *, int); int helper(int x) { erase((int *)0x40000000, x); return x + 1; }"


def in_ram(folder):
    """The functions there, each with those that it calls."""
    listed = ran("llvm-objdump-22", "-d", "-j", ".data", "program", cwd=folder)
    bodies = re.findall(r"^\w+ <([\w.]+)>:\n((?:.+\n)*)", listed, re.MULTILINE)
    return {name: set(re.findall(r"\tbl\t.*<(\w+)", body)) for name, body in bodies if "bx\t" in body or "pc}" in body}


def test_a_function_in_ram_stays_there_while_the_rest_of_its_file_joins_lto(tmp_path):
    source = placed(".ramfunc", ERASE.format("*flash = n;")) + ERASING.replace("helper", "beside")
    caller = "int beside(int); void erase(volatile int *, int); int helper(int x) { erase(0, 1); return beside(x); }"
    build = image(tmp_path, "gcc", {"flash.c": source, "helper.c": caller}).plainly().advised()
    assert ("beside" in build.symbols(), in_ram(tmp_path)) == (False, {"erase": set()})
    assert sum(name.startswith("bl") for name in build.code_of("main")) == 2
    assert ".rel" not in ran("llvm-readelf-22", "-S", "program", cwd=tmp_path)


@each_compiler
@pytest.mark.parametrize(
    "source",
    [
        "static void wait(volatile int *f) { while (f[1] & 1) f[2] = f[3] * 7 + f[4], f[5] = f[6] ^ f[7]; }"
        + placed(".ramfunc", ERASE.format("wait(flash); *flash = n; wait(flash); flash[1] = n; wait(flash);")),
        placed(
            ".ramfunc",
            ERASE.format("switch (n) {" + "".join(f"case {n}: flash[{n}] = 0; break;" for n in range(7)) + "}"),
        ),
        '[[gnu::section(".ramfunc")]] ' + ERASE.format("*flash = n;"),
        "#undef section\n" + placed(".ramfunc", ERASE.format("*flash = n;")),
    ],
    ids=["a helper", "a switch", "another spelling", "no macro"],
)
def test_a_function_in_ram_neither_comes_to_use_flash_nor_is_copied_there(tmp_path, toolchain, source):
    build = image(tmp_path, toolchain, {"flash.c": source, "helper.c": ERASING}, level="-O3 -std=gnu2x")
    assert "erase" in build.assert_same(lambda _: in_ram(tmp_path))
    assert "str" not in build.code_of("main")[:-3]
    assert "helper" not in build.symbols()


def test_macros_that_g3_lists_keep_no_file(tmp_path):
    unused = '#define KEPT __attribute__((used))\n#define WEAK(name) __asm__(".weak " #name);\n'
    build = image(tmp_path, "gcc", {"helper.c": unused + HELPER}, level="-Os -g3").plainly().advised()
    assert "helper" not in build.symbols()


@each_compiler
@pytest.mark.parametrize("flags", ["", "-fno-data-sections"])
def test_a_script_may_leave_to_the_linker_only_the_sections_that_it_did_before(tmp_path, toolchain, flags):
    sources = {
        "helper.c": "int step(void); int helper(int x) { static volatile int count = 1; return x + count + step(); }",
        "step.c": "static volatile int stride = 2; int step(void) { return stride; }",
    }
    build = image(tmp_path, toolchain, sources, own_flags={"step.c": flags})
    (tmp_path / "image.ld").write_text("ENTRY(start) SECTIONS { .text : { *(.text) } .data 0x20000000 : { *(.data) } }")

    def is_copied_at_start_up(_):
        return bool(re.search(r" \.data\t.* stride", ran("llvm-objdump-22", "-t", "program", cwd=tmp_path)))

    assert build.assert_same(is_copied_at_start_up) == bool(flags)
    assert "helper" not in build.symbols()


@each_compiler
def test_what_a_function_in_ram_is_given_stays_in_ram(tmp_path, toolchain):
    sources = {
        "flash.c": placed(".ramfunc", "void send(const int *p, int n) { while (n--) *(volatile int *)64 = *p++; }"),
        "helper.c": "void send(const int *, int); int words[4] = {17, 34, 51, 68};"
        "__attribute__((flatten)) int helper(int x) { send(words, x); return x; }",
    }

    def kinds(_):
        return re.findall(r"^2\w+ \w (send|words)$", ran("llvm-nm-22", "program", cwd=tmp_path), re.MULTILINE)

    build = image(tmp_path, toolchain, sources)
    assert build.assert_same(kinds) == ["send", "words"]
    assert any(name.startswith("bl") for name in build.code_of("main"))


def test_a_namesake_hides_no_section_that_the_script_has_no_place_for(tmp_path):
    counter = "static volatile int state = 2; int {}(void) {{ return state; }}"
    sources = {
        "helper.c": "int a(void), b(void); volatile int apart = 1; int helper(int x) { return a() + b() + apart; }",
        "a.c": counter.format("a") + 'const char version[] = "@(#)1";',
        "b.c": counter.format("b"),
    }
    build = image(tmp_path, "gcc", sources, own_flags=dict.fromkeys(("a.c", "b.c"), "-fno-data-sections"))
    (tmp_path / "image.ld").write_text("ENTRY(start) SECTIONS { .text : { *(.text) } .data 0x20000000 : { *(.data) } }")
    listed = functools.partial(ran, "llvm-objdump-22", "-t", "program", cwd=tmp_path)
    assert build.assert_same(lambda _: len(re.findall(r" \.data\t.* state", listed()))) == 2
