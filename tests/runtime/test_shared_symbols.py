"""Which definition a symbol stands for, and what a compiler makes of the library, must be as in the plain build."""

import shutil

import pytest
from command_line import ran, run
from edited_builds import Edited

each_compiler = pytest.mark.parametrize("toolchain", ["clang", "gcc"])
MIX = """
template <class T> inline T mix(const T *p, int n) {
    T sum = 0;
    for (int i = 0; i < n; i++) {
        sum += (p[i] << (p[i] & 7)) ^ (sum >> (i & 3));
        if (sum & 64) sum = ~sum & p[n - 1 - i];
    }
    return sum;
}
"""
HAS_MIX = (
    MIX + "auto *volatile pointer = &mix<unsigned>; unsigned own(const unsigned *p, int n) { return pointer(p, n); }"
)
MAIN = """
unsigned own(const unsigned *, int), other(const unsigned *, int), values[9] = {1, 2, 3};
int main(int n, char **) { printf("%u", n > 5 ? own(values, n) : other(values, n + 7)); }
"""
MARKED = '__attribute__((used)) static const char id[] = "1";\n'


def calling_mix(name):
    return MIX + f"unsigned {name}(const unsigned *p, int n) {{ return mix(p, n) + mix(p + 1, n - 1); }}"


@each_compiler
@pytest.mark.parametrize("special", [calling_mix("own"), HAS_MIX], ids=["inlined", "with a copy"])
def test_code_for_another_processor_is_not_shared(tmp_path, toolchain, special):
    sources = {"fast.cc": special, "slow.cc": calling_mix("other"), "main.cc": MAIN}
    build = Edited(tmp_path, toolchain, sources, own_flags={"fast.cc": "-march=haswell"})
    build.assert_same(lambda build: build.output("qemu-x86_64 -cpu Nehalem ./program"))
    build.assert_shrunk()


@pytest.mark.parametrize("toolchain", ["clang", "clang-lld", "gcc"])
def test_a_kept_file_runs_its_own_copy_of_a_template(tmp_path, toolchain):
    sources = {"other.cc": calling_mix("other"), "own.cc": HAS_MIX, "main.cc": MAIN}
    build = Edited(tmp_path, toolchain, sources, own_flags={"own.cc": "-O3"})
    assert build.assert_same(lambda build: (build.code_of("_Z3mixIjET_PKS0_i"), build.output()))[0]
    build.assert_shrunk()


@each_compiler
def test_a_program_can_still_replace_a_function_of_its_library(tmp_path, toolchain):
    sources = {
        "hook.c": "int hook(void) { return 1; }",
        "api.c": "int hook(void); int api(void) { return hook() + 10; }",
    }
    (tmp_path / "host.c").write_text("int api(void); int hook(void) { return 2; } int main(void) { return api(); }")
    build = Edited(tmp_path, toolchain, sources, flags="-O2 -fPIC", link="-shared")
    assert build.assert_same(lambda build: build.output("gcc host.c ./program -o host && ./host")) == (12, "")


@each_compiler
def test_the_first_of_two_definitions_still_wins(tmp_path, toolchain):
    sources = {"first.c": MARKED + "int value(void) { return 1; }", "second.c": "int value(void) { return 2; }"}
    sources["main.c"] = "int value(void); int main(void) { return value(); }"
    assert Edited(tmp_path, toolchain, sources, link="-Wl,-z,muldefs").assert_same() == (1, "")


@each_compiler
def test_the_allocator_of_a_shared_library_gets_the_same_calls(tmp_path, toolchain):
    (tmp_path / "heap.c").write_text(
        "static char heap[9000]; int calls; int count(void) { return calls; } void free(void *p) {}\n"
        "void *malloc(unsigned long n) { return heap + 64 * calls++; }"
    )
    ran("gcc", "-shared", "-fPIC", "heap.c", "-o", "libheap.so", cwd=tmp_path)
    sources = {
        "make.c": "int *make(int x) { int *p = __builtin_malloc(4); *p = x; return p; }",
        "main.c": "int *make(int), count(void);\n"
        "int main(void) { int old = count(), *p = make(0), x = *p; __builtin_free(p); return count() - old + x; }",
    }
    assert Edited(tmp_path, toolchain, sources, link="./libheap.so").assert_same() == (1, "")


@each_compiler
def test_a_wrapper_sees_no_call_that_it_did_not(tmp_path, toolchain):
    sources = {
        "main.c": '#include <stdio.h>\nint calls; int main(void) { fputs("hello\\n", stdout); return calls; }',
        "wrapper.c": "extern int calls; int __wrap_fputs(const char *text, void *file) { return calls++; }",
    }
    assert Edited(tmp_path, toolchain, sources, link="-Wl,--wrap=fputs").assert_same() == (0, "hello\n")


@each_compiler
def test_a_header_reads_the_same_in_kept_and_advised_files(tmp_path, toolchain):
    (tmp_path / "s.h").write_text("struct s {\n#ifndef __OPTIMIZE_SIZE__\nint cache[4];\n#endif\nint value; };")
    sources = {
        "data.c": f'#include "s.h"\n{MARKED}struct s s = {{.value = 42}};',
        "main.c": '#include "s.h"\nextern struct s s; int main(void) { return s.value; }',
    }
    build = Edited(tmp_path, toolchain, sources)
    assert build.assert_same() == (42, "")
    build.assert_shrunk()


@each_compiler
def test_sources_that_each_test_the_level_still_agree(tmp_path, toolchain):
    declared = "struct s {\n#ifndef __OPTIMIZE_SIZE__\nint cache[4];\n#endif\nint value; };\n"
    sources = {
        "data.c": f"{declared}{MARKED}struct s s = {{.value = 42}};",
        "main.c": f"{declared}extern struct s s; int main(void) {{ return s.value; }}",
    }
    build = Edited(tmp_path, toolchain, sources)
    assert build.assert_same() == (42, "")
    build.assert_shrunk()


@each_compiler
@pytest.mark.parametrize(
    ("other", "expression", "flags"),
    [
        ("#include <math.h>\ndouble f(double x) { return cbrt(x); }", "f(27)", "-O2"),
        ("static double g(double a) { return a * 10 - 1; } double f(double x) { return g(0.1); }", "f(0)", "-O2"),
        ("#include <math.h>\ndouble_t f(double_t x) { return x * 10 - 1; }", "f(tenth)", "-O2 -mfma"),
        ('__attribute__((target("fma"))) double f(double x) { return x * 10 - 1; }', "f(tenth)", "-O2"),
        ('__attribute__((cold, __target__("fma"))) double f(double x) { return x * 10 - 1; }', "f(tenth)", "-O2"),
        ('#pragma GCC target "fma"\ndouble f(double x) { return x * 10 - 1; }', "f(tenth)", "-O2"),
    ],
    ids=["library", "folded", "no word for its type", "attribute", "attribute's other spelling", "pragma"],
)
def test_the_last_bit_of_a_result_stays(tmp_path, toolchain, other, expression, flags):
    main = f'double f(double); volatile double tenth = 0.1; int main(void) {{ printf("%a", {expression}); }}'
    build = Edited(tmp_path, toolchain, {"f.c": other, "main.c": main}, flags=flags, link="-lm")
    build.assert_same()
    build.assert_shrunk()


def test_sections_of_their_own_move_no_variable_into_the_scripts(tmp_path):
    (tmp_path / "image.ld").write_text("SECTIONS { .noinit 0x9000 : { *(.bss.noinit*) } .bss : { *(.bss*) } }")
    sources = {"main.c": "volatile int noinit_errors, other; void _start(void) { noinit_errors++; other++; }"}
    build = Edited(tmp_path, ("arm-none-eabi-gcc", "", "-nostdlib -T image.ld"), sources, link="-lgcc")
    assert not build.assert_same(lambda build: " .noinit" in ran("llvm-objdump-22", "-t", build.folder / "program"))


def test_a_link_takes_no_variant_of_another_checkouts_text(tmp_path):
    sources = {
        "flag.c": "static volatile int flag; void on_alarm(int _) { flag = 1; } int is_set(void) { return flag; }",
        "main.c": "#include <signal.h>\n#include <unistd.h>\nvoid on_alarm(int); int is_set(void);\n"
        "int main(void) { signal(SIGALRM, on_alarm); ualarm(20000, 0); while (!is_set()); }",
    }
    build = Edited(tmp_path / "one", "gcc", sources).plainly().advised()
    advised, other = (build.folder / "program").read_bytes(), shutil.copytree(build.folder, tmp_path / "other")
    (other / "flag.c").write_text((other / "flag.c").read_text().replace("volatile ", ""))
    for command, folder in ((build.commands[0], other), (build.commands[-1], build.folder)):
        ran("trimtab-cc", *command.split(), cwd=folder, TRIMTAB_WORKSPACE=build.folder / "result")
    assert (other / "flag.o").read_bytes() == (build.folder / "flag.o").read_bytes()
    assert (build.folder / "program").read_bytes() == advised


@each_compiler
def test_the_links_dependency_file_names_only_files_that_stay(tmp_path, toolchain):
    build = Edited(tmp_path, toolchain, {"main.c": "int main(void) {}"}, link="-Wl,--dependency-file=link.d")
    build.plainly().advised().assert_shrunk()
    (tmp_path / "Makefile").write_text("program:\n\tfalse\ninclude link.d\n")
    assert run("make", "--question", cwd=tmp_path).returncode == 0
    assert "main.o" in (tmp_path / "link.d").read_text()


def test_namesake_constructors_in_an_archive_keep_their_order_in_the_builds_own_lto(tmp_path):
    announcing = '__attribute__((constructor)) static void announce(void) {{ printf("{}"); }}\n'
    sources = {
        "main.c": "int outer(void); int main(void) { return outer(); }",
        "first.c": announcing.format("first ") + "int inner(void) { return 0; }",
        "second.c": announcing.format("second ") + "int inner(void); int outer(void) { return inner(); }",
    }
    build = Edited(tmp_path, "clang", sources, flags="-O2 -flto", archived=["first.c", "second.c"])
    assert build.assert_same() == (0, "second first ")
