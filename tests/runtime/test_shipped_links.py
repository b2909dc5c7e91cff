"""LTO links through trimtab-cc with no workspace."""

import dataclasses

import numpy as np
import pytest
from command_line import ran, run
from scenarios import size_of

from trimtab.runtime.advisors import Cautious
from trimtab.runtime.bitcode import MINSIZE, read_bitcode
from trimtab.runtime.builds.lto_inputs import lto_program
from trimtab.runtime.inference import LINK_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import DEFAULT, Inlining

COUNT = 60
# Each `work` keeps values across calls, so it saves registers and has long unwind data.
PARTS = "long emit(long);\n" + "".join(
    f"long work{n}(long a, long b, long c) {{ long x = emit(a + {n}), y = emit(b), z = emit(c);"
    " return emit(x * a) + emit(y * b) + emit(z * c) + x + y + z; }\n"
    for n in range(COUNT)
)
SIMPLE = "long work{0}(long a, long, long) {{ return emit(a) + {0} + 1; }}\n"
MAIN = (
    "#include <stdio.h>\nvolatile long seen;\n__attribute__((noinline)) long emit(long x) { return seen += x % 7; }\n"
    + "".join(f"long work{n}(long, long, long);\n" for n in range(COUNT))
    + f"long (*volatile works[])(long, long, long) = {{{', '.join(f'work{n}' for n in range(COUNT))}}};\n"
    + f'int main() {{ for (int i = 0; i < {COUNT}; i++) printf("%ld\\n", works[i](i, 2, 3)); }}\n'
)
LINK = "clang++-22 -fuse-ld=lld -Wl,--gc-sections,--icf=safe,-O2 main.o -L. -lparts -o program"


def compile_all(folder, flags="", more="", compiler="clang++-22", parts=PARTS):
    (folder / "main.cc").write_text(MAIN)
    (folder / "parts.cc").write_text(f"{parts}{more}\n")
    ran(compiler, "-Oz", "-flto", *flags.split(), "-c", "main.cc", "parts.cc", cwd=folder)
    ran("llvm-ar-22", "rcs", "libparts.a", "parts.o", cwd=folder)


def linked(folder, command):
    done = run(*command.split(), cwd=folder)
    return (
        done.returncode,
        done.stdout,
        done.stderr,
        (folder / "program").exists() and (folder / "program").read_bytes(),
    )


def test_the_link_is_smaller_silent_and_repeatable(tmp_path):
    compile_all(tmp_path, "-g")
    ran(*LINK.split(), cwd=tmp_path)
    stock, printed = size_of(tmp_path / "program"), ran(tmp_path / "program")
    first = linked(tmp_path, f"trimtab-cc {LINK}")
    assert first[:3] == (0, "", "")
    assert size_of(tmp_path / "program") < stock
    assert ran(tmp_path / "program") == printed
    assert linked(tmp_path, f"trimtab-cc {LINK}") == first


@pytest.mark.parametrize(
    ("flags", "more", "link"),
    [
        ("-O2", "", ""),
        ("-O2", "__attribute__((minsize)) void small() {}", ""),
        ("-flto=thin", "", ""),
        ("-fno-omit-frame-pointer", "", ""),
        ("-fno-asynchronous-unwind-tables", "", ""),
        ("-Wframe-larger-than=4096", "", ""),
        ("", '__attribute__((section(".fast"))) void placed() {}', ""),
        ("", '#pragma clang section text=".fast"\nvoid placed() {}', ""),
        ("", '#pragma clang section data=".fast"\nint placed = 1;', ""),
        ("-D_FORTIFY_SOURCE=2", "#include <string.h>\nchar b[8]; void f(char *s, int n) { memcpy(b, s, n); }", ""),
        ("", 'void bad() __attribute__((warning("bad"))); void f(int n) { if (n) bad(); }', ""),
        ("-fvisibility=hidden -fwhole-program-vtables", "struct A { virtual void f(); }; void g(A *a) { a->f(); }", ""),
        ("-fPIC", "", "-shared"),
        ("", "", "-rdynamic"),
        ("", "", "-Wl,--lto-O1"),
        ("", "", "-Wl,-mllvm,-inline-threshold=5"),
        ("", "", "-Wl,-T,script.ld"),
        ("", "", "-Wl,@options"),
        ("", "", "-Wl,--require-defined=missing"),
    ],
)
def test_it_stays_out_where_it_is_not_sure(tmp_path, flags, more, link):
    compile_all(tmp_path, flags, more)
    (tmp_path / "script.ld").write_text("SECTIONS { .more : { *(.more) } } INSERT AFTER .text;")
    (tmp_path / "options").write_text("-T script.ld")
    assert linked(tmp_path, f"trimtab-cc {LINK} {link}") == linked(tmp_path, f"{LINK} {link}")


def test_only_functions_with_long_unwind_data_get_a_frame_pointer_stripped_or_not(tmp_path):
    compile_all(tmp_path, parts=PARTS.replace("long work0(", "long unused(") + SIMPLE.format(0))
    ran("trimtab-cc", *LINK.split(), cwd=tmp_path)
    for function, has_one in (("_Z5work0lll", False), ("_Z5work1lll", True)):
        code = ran("llvm-objdump-22", f"--disassemble-symbols={function}", tmp_path / "program")
        assert ("callq" in code, "%rsp, %rbp" in code) == (True, has_one)
    ran("trimtab-cc", *LINK.split(), "-s", "-Wl,-x", "-o", "stripped", cwd=tmp_path)
    assert size_of(tmp_path / "stripped") == size_of(tmp_path / "program")


def test_a_link_that_the_advice_would_make_larger_is_made_plainly(tmp_path):
    """With no index of the unwind data, each function gets a frame pointer, which in these only costs."""
    compile_all(tmp_path, parts="long emit(long);\n" + "".join(map(SIMPLE.format, range(COUNT))))
    link = f"{LINK} -Wl,-Map=map,--no-eh-frame-hdr"
    plain = linked(tmp_path, link), (tmp_path / "map").read_text()
    assert (linked(tmp_path, f"env TRIMTAB_LOG=log trimtab-cc {link}"), (tmp_path / "map").read_text()) == plain
    assert "would not make this program smaller" in (tmp_path / "log").read_text()


def test_the_linker_decides_on_a_callee_unlike_those_in_training():
    policy = Policy.load(LINK_POLICY)
    *others, last_kernel, _ = policy.weights
    eager = dataclasses.replace(policy, weights=(*others, 0 * last_kernel, np.array([0, 1], np.float32)))
    layout = Inlining(policy.features[:-1], DEFAULT, is_cxx=True)
    decide = Cautious(eager).start(layout)
    rows = ([penalty * (name == "call_penalty") for name in layout.features] for penalty in (25, 100_000))
    assert [decide(np.array(row, np.int64).tobytes()) for row in rows] == [1, 0]


def test_a_link_that_fails_says_so_once(tmp_path):
    compile_all(tmp_path, more="void missing(); __attribute__((constructor)) void start() { missing(); }")
    outcome = linked(tmp_path, f"trimtab-cc {LINK}")
    assert outcome == linked(tmp_path, LINK)
    assert "undefined symbol: missing()" in outcome[2]


def test_the_kind_of_a_program_is_read_from_its_objects(tmp_path):
    def kind(flags="", compiler="clang++-22"):
        compile_all(tmp_path, flags, compiler=compiler)
        return lto_program([tmp_path / "main.o", tmp_path / "libparts.a"]).kind

    assert kind() == "LLVM 22, x86_64, -Oz, C++"
    assert kind("-Os -x c") == "LLVM 22, x86_64, -Os, C"
    assert lto_program([tmp_path / "main.o"]) is None  # too few functions


def test_bitcode_is_read_as_llvm_reads_it_and_never_when_cut(tmp_path):
    compile_all(tmp_path)
    content = (tmp_path / "main.o").read_bytes()
    module = read_bitcode(content)
    symbols = [line.split()[-2:] for line in ran("llvm-nm-22", tmp_path / "main.o").splitlines()]
    assert set(module.functions) == {name for kind, name in symbols if kind == "T"} == {"main", "_Z4emitl"}
    assert {name for kind, name in symbols if kind == "U"} <= set(module.declared)
    assert any(MINSIZE in group and group.get("target-cpu") == "x86-64" for group in module.attribute_groups)
    assert [read_bitcode(content[:end]) for end in range(0, len(content) - 8, 97)].count(None) == len(content[:-8:97])
