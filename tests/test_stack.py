"""The stack that is read from a linked file, against the compilers' own frame sizes."""

import pytest
from command_line import ran
from scenarios import CASES

from trimtab.objects.demands import Demands, Examined
from trimtab.runtime.safeguards.programs import ProgramGuarantees

GCC_FOR_ARM, GCC_FOR_RISCV = "arm-none-eabi-gcc -mcpu=", "riscv64-unknown-elf-gcc -march="
CLANG = "clang-22 -fuse-ld=lld -mno-outline --target="
COMPILERS = (
    f"{GCC_FOR_ARM}cortex-m0",
    f"{GCC_FOR_ARM}cortex-m4 -mfloat-abi=hard",
    f"{GCC_FOR_ARM}cortex-a7 -marm",
    f"{GCC_FOR_RISCV}rv32imac -mabi=ilp32",
    f"{GCC_FOR_RISCV}rv32i -mabi=ilp32",
    f"{GCC_FOR_RISCV}rv64imac -mabi=lp64",
    f"{CLANG}thumbv6m-none-eabi",
    f"{CLANG}thumbv8m.main-none-eabi -fno-omit-frame-pointer",
    f"{CLANG}riscv32-none-elf -march=rv32imac_zcmp_zbb",
    f"{CLANG}aarch64-none-elf",
    "gcc -static -mno-red-zone",
)
CHAIN = """
#define KEEP __attribute__((noinline))
volatile int sink;
KEEP void touch(volatile char *bytes) { bytes[sink] = 1; }
KEEP void huge(void) { volatile char bytes[9000]; touch(bytes); sink++; }
KEEP void small(void) { volatile char bytes[40]; touch(bytes); sink++; }
KEEP void middle(int n) {
    volatile char bytes[700];
    switch (n) { case 1: small(); break; case 2: sink = 5; break; case 3: huge(); break; case 4: touch(bytes); break;
                 case 5: sink = n; small(); break; case 6: sink ^= 9; break; }
    sink++;
}
"""
OPEN = {
    "indirect_callers": "void (*volatile callback)(int) = middle; KEEP void opened(void) { callback(sink); sink++; }",
    "recursion": "KEEP void opened(void) { middle(sink); if (sink) opened(); sink++; }",
    "dynamic_frames": "KEEP void opened(void) { touch(__builtin_alloca(sink)); middle(sink); sink++; }",
}


def build(folder, compiler, source):
    """The image, and each function's frame as the compiler gives it."""
    (folder / "a.c").write_text(source)
    ran(*compiler.split(), "-Os", "-w", "-fstack-usage", "-fno-stack-protector", "-c", "a.c", cwd=folder)
    libraries = ["-lgcc"] * ("gcc" in compiler)
    ran(
        *compiler.split(),
        "-nostdlib",
        "a.o",
        "-e",
        "start",
        *libraries,
        "-Wl,--unresolved-symbols=ignore-all",
        cwd=folder,
    )
    rows = (line.split("\t") for line in (folder / "a.su").read_text().splitlines())
    return Examined((folder / "a.out").read_bytes()), {place.rpartition(":")[2]: int(size) for place, size, _ in rows}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_frames_and_the_deepest_chain_are_the_compilers(tmp_path, compiler):
    source = (CASES / "firmware" / "frames.c").read_text().replace('"frames.h"', f'"{CASES}/firmware/frames.h"')
    image, frames = build(tmp_path, compiler, f"{source}{CHAIN} void start(void) {{ middle(sink); sink++; }}")
    read = {routine.name: routine.frame for routine in image.graph.routines.values()}
    return_address = 8 * compiler.startswith("gcc")  # GCC counts it in the callee, and we in the caller
    for name, frame in frames.items():
        assert 0 <= frame - read[name] <= return_address, name
    chain = "start", "middle", "huge", "touch"
    assert image.stack.deepest.functions[:3] == chain[:3]
    assert image.stack.deepest.bytes == sum(frames[name] for name in chain) - return_address
    assert not (image.stack.recursion.functions or image.stack.dynamic_frames or image.stack.indirect_callers)


@pytest.mark.parametrize("compiler", [COMPILERS[place] for place in (0, 1, 3, 7, 8, 9, 10)])
@pytest.mark.parametrize("kind", OPEN)
def test_what_leaves_the_stack_open_is_named(tmp_path, compiler, kind):
    image, frames = build(tmp_path, compiler, f"{CHAIN}{OPEN[kind]} void start(void) {{ opened(); sink++; }}")
    stack = image.stack
    named = {"recursion": stack.recursion.functions, "dynamic_frames": stack.dynamic_frames}
    assert list(named.get(kind, stack.indirect_callers)) == ["opened"]
    assert stack.deepest.bytes >= sum(frames[name] for name in ("opened", "middle", "huge"))


def test_shared_prologues_count_in_the_function_that_calls_them(tmp_path):
    source = f"{CHAIN} void start(void) {{ middle(sink); sink++; }}"
    image, frames = build(tmp_path, f"{COMPILERS[3]} -msave-restore", source)
    assert image.stack.deepest.bytes >= sum(frames[name] for name in ("start", "middle", "huge"))


def test_an_interrupt_comes_on_top(tmp_path):
    handler = "__attribute__((interrupt)) void tick(void) { small(); }"
    image, frames = build(tmp_path, COMPILERS[3], f"{CHAIN}{handler} void start(void) {{ huge(); sink++; }}")
    assert image.stack.deepest.bytes == sum(frames[name] for name in ("start", "huge", "tick", "small"))


def test_a_stripped_file_has_no_figure(tmp_path):
    image, _ = build(tmp_path, f"{COMPILERS[1]} -s", "void start(void) {}")
    assert image.stack is None


WALK = """
KEEP void leaf(void) {{ volatile char bytes[{leaf}]; touch(bytes); sink++; }}
KEEP void rare(void);
KEEP void walk(void) {{ volatile char bytes[{walk}]; touch(bytes); if (sink) walk();
                        if (sink) rare(); leaf(); sink++; }}
KEEP void rare(void) {{ volatile char bytes[{rare}]; touch(bytes); walk(); sink++; }}
void start(void) {{ walk(); sink++; }}
"""


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ({"walk": 24, "rare": 400, "leaf": 400}, None),
        ({"walk": 80, "rare": 400, "leaf": 400}, "a recursion of 8 turns takes 312 more bytes"),
        ({"walk": 400, "rare": 16, "leaf": 600}, "the recursive walk takes 384 more bytes"),
    ],
)
def test_a_recursions_frames_are_compared_though_the_bound_has_not_grown(tmp_path, frames, reason):
    plain, _ = build(tmp_path, COMPILERS[1], CHAIN + WALK.format(walk=16, rare=400, leaf=600))
    demands = Demands(ProgramGuarantees.of(plain.content, ()), False, None, plain.stack, None, 0)
    candidate, _ = build(tmp_path, COMPILERS[1], CHAIN + WALK.format(**frames))
    assert candidate.stack.deepest.bytes <= plain.stack.deepest.bytes
    excess = demands.excess_in(candidate)
    assert (excess and excess.reason.partition(",")[0]) == reason
