"""Each way in which the usual size flags change a valid program. The launcher must find it in the code it is given."""

import dataclasses
import re

import pytest
from command_line import ran
from edited_builds import TOOLCHAINS, Edited

from benchmarks import csmith
from benchmarks.hazards import program
from benchmarks.hazards.comparison import DIFFERENT, SAME, count
from benchmarks.hazards.platforms import PLATFORMS
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration

each_toolchain = pytest.mark.parametrize("toolchain", TOOLCHAINS)
each_compiler = pytest.mark.parametrize("toolchain", ["clang", "gcc"])
CORTEX_M = "clang-22 --target=thumbv7em-none-eabi", "clang++-22 --target=thumbv7em-none-eabi", "-fuse-ld=lld -nostdlib"


@each_toolchain
def test_the_same_calls_are_wrapped(tmp_path, toolchain):
    sources = {
        "main.c": 'int value(void), twice(void); int main(void) { printf("%d %d", value(), twice()); }',
        "value.c": "__attribute__((noinline)) int value(void) { static int n; return ++n; }\n"
        "int twice(void) { return 2 * value(); }",
        "wrapper.c": "int __real_value(void); int __wrap_value(void) { return __real_value() + 100; }",
    }
    _, printed = Edited(tmp_path, toolchain, sources, link="-Wl,--wrap=value").assert_same()
    assert "10" in printed


@each_toolchain
@pytest.mark.parametrize("own_flags", [{}, {"b.cc": "-O1"}], ids=["all in LTO", "one outside"])
def test_constructors_and_destructors_run_in_the_same_order(tmp_path, toolchain, own_flags):
    says = 'static struct S{0} {{ S{0}() {{ printf("+{0}"); }} ~S{0}() {{ printf("-{0}"); }} }} s;'
    sources = {f"{name}.cc": says.format(name) for name in "abc"} | {"main.cc": "int main() {}"}
    build = Edited(tmp_path, toolchain, sources, own_flags=own_flags)
    assert build.assert_same() == (0, "+a+b+c-c-b-a")
    build.assert_shrunk()


@each_toolchain
def test_what_is_marked_or_placed_stays(tmp_path, toolchain):
    sources = {
        "main.c": "int main(void) {}",
        "used.c": '__attribute__((used)) static const char version[] = "MARK used";',
        "nested.c": 'static const char tag[] __attribute__((aligned(sizeof(long)), used)) = "MARK nested";',
        "raw.cc": 'asm(R"(\n.section .rodata.tag,"a"\n.asciz "MARK raw"\n.text\n)");',
        "placed.c": '__attribute__((section(".build_info"))) const char info[] = "MARK placed";',
        "what.c": 'const char what[] = "@(#) MARK what";',
    }
    build = Edited(tmp_path, toolchain, sources)
    marks = build.assert_same(lambda build: set(re.findall(rb"MARK \w+", (build.folder / "program").read_bytes())))
    assert len(marks) == 5
    build.assert_shrunk()


@each_compiler
@pytest.mark.parametrize(("flags", "link"), [("-O2 -flto", ""), ("-O2", "-Wl,--gc-sections")])
def test_a_version_that_only_a_marked_function_has_stays_where_the_plain_link_keeps_it(
    tmp_path, toolchain, flags, link
):
    marked = '__attribute__((used)) static const char *version(void) { return "@(#) 1.2"; }'
    sources = {"main.c": f'{marked}\nint main(int n, char **_) {{ printf("%d files", n); }}'}
    build = Edited(tmp_path, toolchain, sources, flags=flags, link=link)
    assert build.assert_same(lambda build: b"@(#) 1.2" in (build.folder / "program").read_bytes())


@each_compiler
def test_replaced_allocation_functions_get_the_same_calls(tmp_path, toolchain):
    sources = {
        "main.cc": "struct Pair { long a, b; }; int main() { delete new Pair; Pair *volatile p = new Pair; delete p; }",
        "heap.cc": """
            static char heap[4096] __attribute__((aligned(16))), *next = heap;
            void *operator new(unsigned long n) { printf("new "); return (next += n) - n; }
            void operator delete(void *) noexcept { printf("unsized "); }
            void operator delete(void *, unsigned long n) noexcept { printf("sized %lu ", n); }""",
    }
    assert "sized 16" in Edited(tmp_path, toolchain, sources, flags="-O1").assert_same()[1]


@each_compiler
@pytest.mark.parametrize("level", ["-O1", "-O2"])
def test_the_same_multiplications_and_additions_are_fused(tmp_path, toolchain, level):
    sources = {
        "main.c": "double product(double, double), whole(double, double, double); volatile double x = 0.1;\n"
        'int main(void) { printf("%a %a", product(x, 10) - 1, whole(x, 10, -1)); }',
        "product.c": "double product(double a, double b) { return a * b; }",
        "whole.c": "double whole(double a, double b, double c) { return a * b + c; }",
    }
    build = Edited(tmp_path, toolchain, sources, flags=f"{level} -mfma")
    assert build.assert_same()[1].startswith("0x0p+0")
    build.assert_shrunk()


@each_compiler
def test_a_weak_function_stays_overridden_by_assembly(tmp_path, toolchain):
    sources = {
        "main.c": '__attribute__((weak)) int hook(void) { return 1; } int main(void) { printf("%d", hook()); }',
        "strong.c": '__asm__(".text\\n.globl hook\\nhook: mov $2, %eax\\nret");',
    }
    assert Edited(tmp_path, toolchain, sources).assert_same() == (0, "2")


def test_so_does_one_in_gccs_own_lto(tmp_path):
    sources = {
        "main.c": 'int hook(int); int main(int n, char **_) { printf("%d %d", hook(n), hook(n + 1)); }',
        "weak.c": "__attribute__((weak)) int hook(int x) { return x * 450 + 636; }",
        "strong.c": "int hook(int x) { return x; }",
    }
    build = Edited(tmp_path, "gcc", sources, flags="-O1 -flto", own_flags={"strong.c": "-fno-lto"})
    assert build.assert_same(lambda build: (build.output(), build.code_of("main")))[0] == (0, "1 2")


def test_assembly_that_takes_the_frames_register_gets_no_frame_pointer(tmp_path):
    sources = {
        "main.c": 'int scratch(int); int main(int n, char **_) { printf("%d", scratch(n)); }',
        "scratch.c": 'int scratch(int n) { volatile int kept = n; __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");\n'
        'printf("%d", kept); return kept; }',
    }
    build = Edited(tmp_path, "clang", sources)
    assert build.assert_same() == (0, "11")
    build.assert_shrunk()


@each_compiler
@pytest.mark.parametrize("own", ["-O0", "-O3", "-Ofast", "-funroll-loops"])
def test_a_file_that_is_singled_out_keeps_its_code(tmp_path, toolchain, own):
    sources = {
        "main.c": 'float sum(float *, int), all[99]; int main(int n, char **_) { printf("%f", sum(all, n)); }',
        "hot.c": "float sum(float *p, int n) { float s = 0; for (int i = 0; i < n; i++) s += p[i]; return s; }",
    }
    build = Edited(tmp_path, toolchain, sources, own_flags={"hot.c": own})
    assert len(build.assert_same(lambda build: build.code_of("sum"))) > 8
    build.assert_shrunk()


@each_compiler
def test_an_option_that_lto_would_lose_stands(tmp_path, toolchain):
    sources = {
        "main.c": "extern int kept[]; int main(int n, char **_) { return kept[n]++; }",
        "data.c": "int kept[9] = {0};",
    }
    build = Edited(tmp_path, toolchain, sources, own_flags={"data.c": "-fno-zero-initialized-in-bss"})
    assert build.assert_same(lambda build: " d kept" in ran("nm", build.folder / "program").lower())
    build.assert_shrunk()


@each_compiler
def test_a_wipe_in_another_file_is_not_left_out(tmp_path, toolchain):
    sources = {
        "main.c": "void wipe(void *, unsigned long); long read(int, void *, unsigned long);\n"
        "int main(void) { char key[64]; read(0, key, 0); wipe(key, 64); }",
        "wipe.c": "void wipe(void *p, unsigned long n) { __builtin_memset(p, 0, n); }",
    }
    build = Edited(tmp_path, toolchain, sources)
    assert build.assert_same(lambda build: "wipe" in build.symbols())
    build.assert_shrunk()


@each_compiler
def test_constant_time_code_keeps_its_instructions_with_the_rest_of_its_folder(tmp_path, toolchain):
    sources = {
        "main.c": "unsigned decode(unsigned); int main(int n, char **_) { return decode(n); }",
        "crypto/poly.c": "unsigned decode(unsigned secret) { return secret / 3329; }",
        "crypto/verify.c": "/* This runs in constant time. */\nint differ(int a, int b) { return a ^ b; }",
    }
    build = Edited(tmp_path, toolchain, sources)
    code = build.assert_same(lambda build: build.code_of("decode"))
    assert any("mul" in name for name in code)
    build.assert_shrunk()


@each_toolchain
def test_objects_archives_and_split_debug_information_are_the_plain_ones(tmp_path, toolchain):
    sources = {"main.c": "int part(int); int main(int n, char **_) { return part(n); }"}
    sources["part.c"] = "int part(int x) { return x / 7; }"
    sources["split.c"] = "int split(int distinctive) { return distinctive % 9; }"
    own_flags = {"split.c": "-g -gsplit-dwarf -frandom-seed=1"}
    build = Edited(tmp_path, toolchain, sources, own_flags=own_flags, archived=["part.c"], link="-Wl,-u,split")
    names = "libparts.a", "main.o", "split.dwo"
    build.assert_same(lambda build: [(build.folder / name).read_bytes() for name in names])
    build.assert_shrunk()
    assert b"distinctive" not in (tmp_path / "program").read_bytes()
    ids = [
        re.findall(r"DWO_id = (\w+)", ran("llvm-dwarfdump-22", tmp_path / name)) for name in ("program", "split.dwo")
    ]
    assert ids[0] == ids[1] != []


def address_of(function, build):
    return "0x" + re.search(rf"(\w+) T {function}$", ran("nm", build.folder / "program"), re.MULTILINE)[1]


def test_no_function_is_folded_on_arm_and_no_handler_calls_another(tmp_path):
    handler = "__attribute__((interrupt)) void {}(void) {{ for (int i = 0; i < ticks % 9; i++) ticks += 3; }}\n"
    plain = "int {}(void) {{ return ticks * 77 + 5; }}\n"
    sources = {
        "main.c": "volatile int ticks;\n" + "".join([*map(handler.format, "ab"), *map(plain.format, "cd")]),
        "start.c": "int c(void), d(void); void _start(void) { c(); d(); }",
    }
    build = Edited(tmp_path, CORTEX_M, sources, flags="-Oz -ffunction-sections", link="-Wl,-u,a,-u,b").plainly()
    merging = Advice(generation=CodeGeneration(passes=("mergefunc",)))
    build.advised(lambda recording, recipe: dataclasses.replace(recipe, advice={recording.programs[0]: merging}))
    assert re.search("--icf=safe, mergefunc, which can give a wrong program", build.printed)
    assert address_of("c", build) != address_of("d", build)
    assert build.code_of("a") == build.code_of("b")


@each_compiler
def test_what_the_builds_own_options_do_stands(tmp_path, toolchain):
    says = '__attribute__((constructor)) static void say_{0}(void) {{ printf("{0}"); }}'
    sources = {f"{name}.c": says.format(name) for name in "ab"} | {"main.c": "int main(void) {}"}
    sources["dropped.c"] = '__attribute__((section(".extra"))) const char extra[] = "dropped";'
    build = Edited(tmp_path, toolchain, sources, flags="-O2 -flto", link="-Wl,--gc-sections")
    assert build.assert_same() == (0, "ba" if toolchain == "gcc" else "ab")
    assert "extra" not in build.symbols()


@pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)
@pytest.mark.parametrize(("generator", "programs"), [(program, 12), (csmith, 2)], ids=["hazards", "csmith"])
def test_generated_programs_show_what_the_plain_ones_show(tmp_path, platform, generator, programs):
    outcomes = count(generator.generate, platform, tmp_path, programs)
    assert outcomes[DIFFERENT] == 0, f"They are in {tmp_path}"
    assert outcomes[SAME] >= programs / 2
