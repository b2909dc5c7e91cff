"""The outliner for GCC's assembly, its verifier, and the launcher's use of them."""

import dataclasses
import functools
import re
import shutil

import pytest
from command_line import ran
from edited_builds import Edited
from firmware import BOARD
from scenarios import CASES

from benchmarks import outlining
from trimtab.objects.demands import Examined
from trimtab.runtime.advice import Advice
from trimtab.runtime.elf import Elf
from trimtab.runtime.outlining.assembler import assembled
from trimtab.runtime.outlining.outliner import outlined
from trimtab.runtime.outlining.verifier import Fault, verify

THUMB, RV32 = outlining.TARGETS
each_target = pytest.mark.parametrize("target", [THUMB, RV32], ids=lambda target: target.name)
STUB = r"OUTLINED_FUNCTION_\d+"


def assembler_of(target):
    return functools.partial(assembled, [*target.compiler, "-c", "-xassembler", "-"])


@functools.cache
def before_and_after(target, *flags, left_alone=()):
    plain = ran(*target.compiler, "-Os", *flags, "-I", BOARD, "-S", CASES / "repeats.c", "-o", "-")
    return plain, outlined(plain, assembler_of(target), left_alone)


def code_of(target, assembly):
    elf = Elf(assembler_of(target)(assembly))
    return b"".join(
        elf.content(elf.sections[index]) for index, name in enumerate(elf.names) if name.startswith(".text")
    )


def callers_of_stubs(assembly):
    functions = re.findall(r"^(\w+):\n(.*?)^\t\.size", assembly.partition(".Lstubs:")[0], re.MULTILINE | re.DOTALL)
    return {name for name, body in functions if re.search(STUB, body)}


@each_target
def test_only_what_is_understood_and_may_call_is_outlined(target):
    plain, smaller = before_and_after(target)
    verify(plain, smaller)
    assert len(code_of(target, smaller)) < len(code_of(target, plain))
    assert callers_of_stubs(smaller) - {"main", "report"} == {"first", "second", "third"}
    assert "second" not in callers_of_stubs(before_and_after(target, left_alone=("second",))[1])


@each_target
def test_debug_information_changes_no_code(target):
    assert code_of(target, before_and_after(target, "-g")[1]) == code_of(target, before_and_after(target)[1])


@pytest.mark.parametrize("processor", ["-mcpu=cortex-m0", "-mcpu=cortex-a7"])
def test_other_processors_are_left_alone(processor):
    plain, smaller = before_and_after(THUMB, processor)
    assert smaller == plain


SHARED = "device[0] = 0x1234; device[1] = 0x5678; device[2] = device[3] * 77; device[4] = device[5] + 999;"
WITH_NO_DIRECT_CALL = {
    "it calls by a pointer": "void NAME(volatile int *device, void (*poll)(void)) { poll(); SHARED poll(); poll(); }",
    "it never returns": "__attribute__((noipa)) static void NAME_stop(volatile int *device) { SHARED for (;;); }"
    " void NAME(volatile int *device) { if (*device) NAME_stop(device); }",
}


@each_target
@pytest.mark.parametrize("case", WITH_NO_DIRECT_CALL)
def test_code_that_may_be_copied_or_has_not_saved_its_caller_stays(target, case):
    source = "\n".join(WITH_NO_DIRECT_CALL[case].replace("NAME", name).replace("SHARED", SHARED) for name in "abcd")
    plain = ran(*target.compiler, "-Os", "-fno-ipa-icf", "-S", "-xc", "-", "-o", "-", input=source)
    assert outlined(plain, assembler_of(target)) == plain


def in_stubs(pattern, replacement):
    def inject(text):
        callers, mark, stubs = text.partition(".Lstubs:")
        return callers + mark + re.sub(pattern, replacement, stubs, count=1, flags=re.MULTILINE)

    return inject


def in_callers(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, count=1, flags=re.MULTILINE)


FAULTS_ON_BOTH = {
    "an instruction is lost": in_stubs(r"^\t(ldr|lw)\t.*\n", ""),
    "an instruction is doubled": in_stubs(r"^\t(str|sw)\t.*\n", r"\g<0>\g<0>"),
    "two change places": in_stubs(r"^(\t(?:ldr|lw)\t.*\n)(\t[a-z].*\n)", r"\2\1"),
    "a stub has no return": in_stubs(r"^\t(bx\tlr|ret)\n", ""),
    "a stub calls where it should jump": in_stubs(r"^\t(b|j)\treport", r"\tbl\treport"),
    "another function is called": in_stubs(r"^\t(b|j)\treport", r"\t\1\tfirst"),
    "a call is lost": in_callers(rf"^\t(bl|call)\t{STUB}\n", ""),
    "a stub is missing": in_callers(STUB, "OUTLINED_FUNCTION_999"),
    "a stub is jumped to": in_callers(rf"^\t(bl|call)\t({STUB})", r"\tb\t\2"),
    "a stub is endless": in_stubs(rf"^({STUB}):\n", r"\g<0>\tb\t\1\n"),
}
FAULTS = [
    *((target, name, inject) for target in (THUMB, RV32) for name, inject in FAULTS_ON_BOTH.items()),
    (THUMB, "another register", in_stubs(r"\br3\b", "r2")),
    (THUMB, "the flags are set", in_stubs(r"^\tadd\t", r"\tadds\t")),
    (THUMB, "another condition", in_stubs(r"^\tit\t\w+", r"\tit\tvs")),
    (THUMB, "another literal", in_stubs(r"\.word\t.*", ".word\t7")),
    (THUMB, "a pool is cut short", in_callers(r"^\t\.word\t\.LC.*\n", "")),
    (RV32, "a label moves", in_callers(r"^(\.L\d+:\n)(\t[a-z].*\n)", r"\2\1")),
    (RV32, "another register", in_stubs(r"\ba5\b", "a3")),
    (RV32, "a jump takes a register", in_stubs(r"^\tj\treport", r"\ttail\treport")),
]


@pytest.mark.parametrize(("target", "name", "inject"), FAULTS, ids=[f"{one[0].name}: {one[1]}" for one in FAULTS])
def test_the_verifier_catches(target, name, inject):
    plain, smaller = before_and_after(target)
    broken = inject(smaller)
    assert broken != smaller
    with pytest.raises(Fault):
        verify(plain, broken)


@pytest.mark.parametrize(
    ("before", "moved", "after", "reason"),
    [
        ("", "adds r0, r1", "bx lr", "link register"),
        ("push {lr}", "adds r0, r1", "beq .L1; pop {pc}; .L1:; mov r0, lr; pop {pc}", "link register"),
        ("push {lr}", "adds r0, r1", "it eq; moveq lr, r0; str lr, [r1]; pop {pc}", "link register"),
        ("", "adds r0, r1", "b other", "link register"),
        ("push {lr}", "mov r0, lr", "pop {pc}", "cannot be moved"),
        ("push {lr}", "sub sp, sp, #8", "pop {pc}", "cannot be moved"),
        ("push {lr}", "add r0, pc", "pop {pc}", "cannot be moved"),
        ("push {lr}; it eq", "moveq r0, r1", "pop {pc}", "under a condition"),
        ("push {lr}", "it eq", "moveq r0, r1; pop {pc}", "conditional block"),
    ],
)
def test_the_verifier_catches_a_faithful_copy_that_is_still_wrong(before, moved, after, reason):
    plain = f"f:; {before}; {moved}; {after}; .size f, .-f"
    smaller = f"{plain.replace(moved, 'bl OUTLINED_FUNCTION_0', 1)}; .Lstubs:; OUTLINED_FUNCTION_0:; {moved}; bx lr"
    with pytest.raises(Fault, match=reason):
        verify(plain.replace(";", "\n"), smaller.replace(";", "\n"))


def test_generated_programs_print_the_same(tmp_path):
    assert {outcome for _, outcome in outlining.count(tmp_path, 3, 1)} - {outlining.UNCHANGED, outlining.ENDLESS} == {
        outlining.SAME
    }


def with_outlining(build, recipe):
    return dataclasses.replace(recipe, advice={build.components[0]: Advice(outlines=True)})


def image(folder, target, sources, flags="", link="-nostdlib"):
    for name in ("board.h", "check.sh", "sections.ld", target.script):
        shutil.copy(BOARD / name, folder)
    compiler = " ".join(target.compiler)
    toolchain, sources = (compiler, compiler.replace("gcc", "g++"), ""), sources | {"board.c": read(BOARD / "board.c")}
    return Edited(folder, toolchain, sources, flags=f"-Os -w {flags}", link=f"{link} -T {target.script} -lgcc")


def read(path):
    return path.read_text()


def printed_by(build):
    ran("sh", "check.sh", "program", cwd=build.folder)
    return read(build.folder / "program.output")


@pytest.mark.parametrize(("target", "flags"), [(THUMB, "-g"), (RV32, "-pipe")], ids=["Cortex-M4", "RV32"])
def test_the_launcher_outlines_and_the_stack_figure_holds(tmp_path, target, flags):
    source = read(CASES / "repeats.c").replace('__attribute__((section(".ramfunc")))', "")
    build = image(tmp_path, target, {"repeats.c": source}, flags)
    expected = printed_by(build.plainly())
    without = Examined((build.advised().folder / "program").read_bytes()).stack.deepest.bytes
    shutil.rmtree(tmp_path / "result")
    build.plainly().advised(with_outlining).assert_shrunk()
    assert printed_by(build) == expected
    assert "OUTLINED_FUNCTION_0" in build.symbols()
    painted = int(read(tmp_path / "program.printed").split()[-1])
    assert painted <= Examined((tmp_path / "program").read_bytes()).stack.deepest.bytes == without


THROWING = """
#include "board.h"
void *__dso_handle;
volatile int total = 5;
struct Guard { int number; ~Guard() { board_print_number(number); } };
__attribute__((noipa)) void may_throw(int a, int b, int c, int d) { if (a + b + c + d > 9000) throw a; }
template <int N> __attribute__((noipa)) void step() {
    Guard guard{N};
    total = total * 7 + 3, may_throw(total, 1234, 4321, 77), total = total * 7 + 3;
    if constexpr (N > 0) step<N - 1>();
}
int main() {
    try { step<6>(); } catch (int value) { board_print(" caught "), board_print_number(value), board_print("\\n"); }
}
"""


def test_an_exception_passes_through_outlined_calls(tmp_path):
    sources = {"throwing.cc": THROWING, "heap.c": read(BOARD / "heap.c")}
    build = image(tmp_path, THUMB, sources, "-ffunction-sections", "-nostartfiles -specs=nosys.specs -Wl,--gc-sections")
    expected = printed_by(build.plainly())
    assert "caught" in expected
    assert printed_by(build.advised(with_outlining)) == expected
    assert "OUTLINED_FUNCTION_0" in build.symbols()
