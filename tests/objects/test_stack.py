"""The stack that is read from a linked file, against the compilers' own frame sizes and a painted stack."""

import subprocess

import pytest
from command_line import ran
from linking import (
    AARCH64,
    CLANG,
    CLASSIC_ARM,
    CORTEX_M,
    GCC_FOR_ARM,
    GCC_FOR_RISCV,
    PRELUDE,
    RISCV,
    X86_64,
    functions,
    link,
)
from scenarios import CASES

from trimtab.objects.demands import Examined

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
    "gcc -static -mno-red-zone -fstack-clash-protection",
    f"{CLANG}x86_64-linux-gnu -static -mno-red-zone -fstack-clash-protection",
    f"{AARCH64} -fstack-clash-protection",
    f"{CLANG}riscv64-none-elf -march=rv64imac_zba -fstack-clash-protection",
)
CHAIN = (
    PRELUDE
    + """
KEEP void huge(void) { volatile char bytes[70000]; touch(bytes); sink++; }
KEEP void small(void) { volatile char bytes[40]; touch(bytes); sink++; }
KEEP void middle(int n) {
    volatile char bytes[700];
    switch (n) { case 1: small(); break; case 2: sink = 5; break; case 3: huge(); break; case 4: touch(bytes); break;
                 case 5: sink = n; small(); break; case 6: sink ^= 9; break; }
    sink++;
}
"""
)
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
    if "x86_64" in compiler:  # clang counts it in neither
        frames, return_address = {name: frame + 8 for name, frame in frames.items()}, 8
    for name, frame in frames.items():
        assert 0 <= frame - read[name] <= return_address, name
    chain = "start", "middle", "huge", "touch"
    assert image.stack.deepest.functions[:3] == chain[:3]
    assert image.stack.deepest.bytes == sum(frames[name] for name in chain) - return_address
    assert not (image.stack.may_be_more or image.stack.indirect_callers)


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
    assert not image.stack.may_be_more


def test_an_interrupt_comes_on_top(tmp_path):
    handler = "__attribute__((interrupt)) void tick(void) { small(); }"
    image, frames = build(tmp_path, COMPILERS[3], f"{CHAIN}{handler} void start(void) {{ huge(); sink++; }}")
    assert image.stack.deepest.bytes == sum(frames[name] for name in ("start", "huge", "tick", "small"))


def test_a_stripped_file_has_no_figure(tmp_path):
    image, _ = build(tmp_path, f"{COMPILERS[1]} -s", "void start(void) {}")
    assert image.stack is None


PAINTED = {
    "": ("gcc -static", f"{CLANG}x86_64-linux-gnu -static"),
    "qemu-arm": (
        f"{GCC_FOR_ARM}cortex-m0",
        CORTEX_M,
        CLASSIC_ARM,
        f"{CLANG}thumbv6m-none-eabi",
        f"{CLANG}thumbv7em-none-eabi",
    ),
    "qemu-aarch64": (AARCH64, f"{CLANG}aarch64-none-elf"),
    "qemu-riscv32": (f"{RISCV} -msave-restore", f"{CLANG}riscv32-none-elf -march=rv32imac"),
    "qemu-riscv64": (f"{GCC_FOR_RISCV}rv64imac -mabi=lp64", f"{CLANG}riscv64-none-elf -march=rv64imac"),
}


@pytest.mark.parametrize("options", ["-O0", "-Os -fstack-clash-protection"])
@pytest.mark.parametrize(("emulator", "compiler"), [(name, one) for name, each in PAINTED.items() for one in each])
def test_the_figure_covers_a_painted_stack_closely(tmp_path, emulator, compiler, options):
    options = options.split()[0] if emulator == "qemu-arm" else options  # GCC has no such probes for it
    image = link(tmp_path, f"{compiler} {options}", {"a.c": (CASES / "firmware" / "painted.c").read_text()})
    command = [*emulator.split(), tmp_path / "a.out"]
    painted = int.from_bytes(subprocess.run(command, capture_output=True, check=True).stdout, "little")
    assert 74_196 < painted <= image.stack.bytes < painted + 256


def stack_through(folder, compiler, body):
    """Of a function with this body, which may call `deep` for 400 bytes more."""
    start, deep = {
        CORTEX_M: ("bl f; b .", "sub sp, #400; add sp, #400; bx lr"),
        CLASSIC_ARM: ("bl f; b .", "sub sp, #400; add sp, #400; bx lr"),
        AARCH64: ("bl f; b .", "sub sp, sp, #400; add sp, sp, #400; ret"),
        RISCV: ("call f; j .", "addi sp, sp, -400; addi sp, sp, 400; ret"),
        X86_64: ("jmp f", "sub $392, %rsp; add $392, %rsp; ret"),
    }[compiler]
    return link(folder, compiler, {"a.S": functions(start=start, f=body, deep=deep)}).stack


@pytest.mark.parametrize(
    ("compiler", "body", "expected"),
    [
        *(
            (CORTEX_M, f"push {{r4, lr}}; b{condition} 1f; bl deep; pop {{r4, pc}}; 1: pop {{r4, lr}}; bx r1", 408)
            for condition in ("ls", "le", "lt", "lo", "hs", "vs")
        ),
        (CLASSIC_ARM, "push {r4, lr}; blls deep; pop {r4, pc}", 408),
        (CLASSIC_ARM, "push {r4, lr}; popeq {r4, pc}; bl deep; pop {r4, pc}", 408),
        (CLASSIC_ARM, "push {r4, lr}; popne {r4, lr}; bne deep; bl deep; pop {r4, pc}", 408),
        (CLASSIC_ARM, "ldr r0, [sp], #-4; str r0, [sp, #-16]!; add sp, #20; bx lr", 20),
        (CLASSIC_ARM, "mov ip, sp; push {fp, ip, lr, pc}; sub fp, ip, #4; bl deep; ldmdb fp, {fp, sp, pc}", 416),
        (
            CORTEX_M,
            "mov r0, sp; bic r1, r0, #7; mov sp, r1; push {r0, lr}; bl deep; pop {r0, lr}; mov sp, r0; bx lr",
            416,
        ),
        (CORTEX_M, "push {r7, lr}; mov r7, sp; sub r0, r7, #800; mov sp, r0; mov sp, r7; pop {r7, pc}", 808),
        (CORTEX_M, "sub sp, #40", 440),  # it runs on into the next function
        (CORTEX_M, "push {r0, r1}; ldr r0, =deep; str r0, [sp, #4]; pop {r0, pc}; .ltorg", 400),
        (AARCH64, "mov x29, sp; sub x9, sp, #4032; and sp, x9, #-64; mov sp, x29; ret", 4096),
        (AARCH64, "mov x9, #4464; movk x9, #1, lsl #16; sub sp, sp, x9; add sp, sp, x9; ret", 70_000),
        (RISCV, "mv s0, sp; addi a0, s0, -800; mv sp, a0; mv sp, s0; ret", 800),
        (
            RISCV,
            "jal t0, save; call deep; addi sp, sp, 32; ret; .type save, %function; save: addi sp, sp, -32; jr t0",
            432,
        ),
        (X86_64, "lea -800(%rsp), %rsp; call deep; lea 800(%rsp), %rsp; ret", 1200),
        (X86_64, "pushf; call deep; popf; ret", 408),
        (X86_64, "mov %rax, -120(%rsp); ret", 120),
        (X86_64, "push %rbp; mov %rsp, %rbp; mov %rax, -96(%rbp); pop %rbp; ret", 104),
    ],
)
def test_assembly_is_read(tmp_path, compiler, body, expected):
    assert stack_through(tmp_path, compiler, body).bytes == expected


@pytest.mark.parametrize(
    ("compiler", "body"),
    [
        (CORTEX_M, "ldr sp, [r0]; bx lr"),
        (CORTEX_M, "msr msp, r0; bx lr"),
        (CORTEX_M, "mov r7, r0; mov sp, r7; bx lr"),
        (CLASSIC_ARM, "eor sp, sp, r0; bx lr"),
        (CLASSIC_ARM, "ldr r0, [sp], r1; bx lr"),
        (CLASSIC_ARM, "ldmdb sp!, {r0, r1}; bx lr"),
        (CLASSIC_ARM, "ldm r0, {r4, sp, pc}"),
        (AARCH64, "mov sp, x0; ret"),
        (AARCH64, "orr sp, x0, #1; ret"),
        (AARCH64, "ld1 {v0.8b}, [sp], x1; ret"),
        (AARCH64, ".arch armv8-a+sve; addvl sp, sp, #-2; ret"),
        (RISCV, "lw sp, 0(a0); ret"),
        (RISCV, "lw sp, 0(sp); ret"),
        (RISCV, "xor sp, sp, a0; ret"),
        (RISCV, "mv s0, a0; mv sp, s0; ret"),
        (X86_64, "xchg %rax, %rsp; ret"),
        (X86_64, "enter $800, $0; leave; ret"),
        (X86_64, "sub $800, %esp; ret"),
        (X86_64, "pop %rsp; ret"),
    ],
)
def test_a_stack_pointer_that_cannot_be_followed_leaves_no_figure(tmp_path, compiler, body):
    stack = stack_through(tmp_path, compiler, body)
    assert (stack.bytes, stack.unreadable_frames) == (None, ["f"])


@pytest.mark.parametrize(
    ("compiler", "body"),
    [
        (CORTEX_M, "add sp, r0; bx lr"),
        (CORTEX_M, "1: push {r0}; subs r0, #1; bne 1b; bx lr"),
        (CORTEX_M, "b 2f; 1: push {r0}; bl deep; 2: cbz r0, 3f; b 1b; 3: bx lr"),
        (CORTEX_M, "ldr r1, =-8; cbz r0, 1f; ldr r1, =-800; 1: add sp, r1; bx lr; .ltorg"),
        (AARCH64, "1: sub sp, sp, #4096; cmp sp, x0; b.ne 1b; ret"),
        (RISCV, "li a0, 16; call deep; sub sp, sp, a0; ret"),
        (X86_64, "1: push %rax; loop 1b; ret"),
    ],
)
def test_growth_that_is_known_only_at_run_time_is_named(tmp_path, compiler, body):
    stack = stack_through(tmp_path, compiler, body)
    assert (stack.may_be_more, stack.dynamic_frames) == (True, ["f"])


@pytest.mark.parametrize(("compiler", "call"), [(RISCV, "call"), (X86_64, "call"), (CORTEX_M, "bl")])
def test_code_outside_the_file_leaves_the_figure_open(tmp_path, compiler, call):
    source = functions(start=f"{call} in_rom; 1: {call} in_rom")
    assert link(tmp_path, f"{compiler} -Wl,--defsym=in_rom=0x1001", {"a.S": source}).stack.may_be_more


def test_assembly_without_a_type_is_followed(tmp_path):
    assert (
        stack_through(
            tmp_path, RISCV, "tail bare; .section .text.bare; bare: addi sp, sp, -800; call deep; j .; .text"
        ).bytes
        == 1200
    )


@pytest.mark.parametrize(
    ("core", "frame"),
    [("m4", 36), ("m4 -mfloat-abi=hard", 108), ("m23", 76), ("m33", 76), ("m33 -mfloat-abi=hard", 212)],
)
def test_a_cortex_ms_exception_frame_is_its_largest(tmp_path, core, frame):
    source = """
        volatile float level;
        void start(void) { for (;;) if (__ARM_FP + 0) level *= 3; }
        void tick(void) {}
        const void *const vectors[] = {(void *)0x20001000, start, tick};"""
    floats = "" if "hard" in core else " -D__ARM_FP=0"
    assert link(tmp_path, f"{GCC_FOR_ARM}cortex-{core}{floats}", {"a.c": source}).stack.interrupt_bytes == frame


def test_a_shared_handler_can_interrupt_itself_unless_it_stops_the_program(tmp_path):
    source = """
        void start(void) { for (;;); }
        void fault(void) { for (;;) __asm__("bkpt"); }
        void tick(void) {}
        const void *const vectors[] = {(void *)0x20001000, start, fault, fault, fault, tick, tick};"""
    assert link(tmp_path, CORTEX_M, {"a.c": source}).stack.interrupt_bytes == 3 * 36


def test_a_pointer_may_lead_to_assembly_without_a_type(tmp_path):
    body = "la a0, bare; jr a0; .section .text.bare; bare: addi sp, sp, -800; addi sp, sp, 800; ret; .text"
    assert stack_through(tmp_path, RISCV, body).bytes == 800


@pytest.mark.parametrize(
    "compiler",
    [
        f"{CORTEX_M} -fpie",
        f"{CLASSIC_ARM} -fpie",
        f"{GCC_FOR_ARM}cortex-m0 -mpure-code",
        f"{CLANG}thumbv6m-none-eabi -mexecute-only",
        f"{CLANG}thumbv7m-none-eabi -fropi",
        f"{CLANG}aarch64-none-elf -mcmodel=large",
    ],
)
def test_an_address_is_seen_however_the_code_forms_it(tmp_path, compiler):
    source = """
        static void task(void) { volatile char bytes[800]; touch(bytes); sink++; }
        void start(void) { void (*volatile pointer)(void) = task; pointer(); sink++; }"""
    assert link(tmp_path, compiler, {"a.c": PRELUDE + source}).stack.bytes > 800


@pytest.mark.parametrize("core", ["m0", "m4"])
@pytest.mark.parametrize(("register", "installs"), [(0xE000ED08, True), (0xE000ED14, False), (0xE000E100, False)])
def test_only_the_vector_tables_register_makes_a_callback_a_handler(tmp_path, core, register, installs):
    source = f"""{PRELUDE}
        void callback(void) {{ volatile char bytes[200]; touch(bytes); sink++; }}
        void (*volatile pointer)(void) = callback;
        void start(void) {{ *(volatile int *){register:#x} = sink; pointer(); for (;;); }}
        void tick(void) {{}}
        const void *const vectors[] = {{(void *)0x20001000, start, tick}};"""
    assert (link(tmp_path, f"{GCC_FOR_ARM}cortex-{core}", {"a.c": source}).stack.interrupt_bytes > 200) == installs


@pytest.mark.parametrize(
    "compiler", [f"{GCC_FOR_ARM}cortex-m0", CORTEX_M, f"{CLANG}thumbv6m-none-eabi", f"{CLANG}thumbv7em-none-eabi"]
)
def test_a_veneer_leads_to_its_one_function(tmp_path, compiler):
    source = f"""{PRELUDE}
        KEEP __attribute__((section(".far"))) void far(void) {{ volatile char bytes[200]; bytes[sink] = 1; }}
        void deep(void) {{ volatile char bytes[900]; touch(bytes); sink++; }}
        void (*volatile never_called)(void) = deep;
        void start(void) {{ far(); sink++; }}"""
    stack = link(tmp_path, f"{compiler} -Wl,--section-start=.far=0x20000000", {"a.c": source}).stack
    assert not stack.indirect_callers
    assert 200 < stack.certain.bytes < 900


def test_the_certain_part_and_the_room_are_given_apart(tmp_path):
    source = f"""{PRELUDE}
        void callback(void) {{ volatile char bytes[600]; touch(bytes); sink++; }}
        void (*volatile pointer)(void) = callback;
        __attribute__((section(".stack"))) char room[512];
        void start(void) {{ volatile char bytes[100]; touch(bytes); pointer(); sink++; }}"""
    stack = link(tmp_path, CORTEX_M, {"a.c": source}).stack
    assert 100 < stack.certain.bytes < stack.room == 512 < stack.deepest.bytes


def test_the_vector_tables_register_is_seen_behind_a_call(tmp_path):
    source = f"""{PRELUDE}
        void callback(void) {{ volatile char bytes[200]; touch(bytes); sink++; }}
        void (*volatile pointer)(void) = callback;
        __attribute__((noipa)) void move_table(volatile int *block) {{ block[2] = sink; }}
        void start(void) {{ move_table((void *)0xE000ED00); pointer(); for (;;); }}
        void tick(void) {{}}
        const void *const vectors[] = {{(void *)0x20001000, start, tick}};"""
    assert link(tmp_path, CORTEX_M, {"a.c": source}).stack.interrupt_bytes > 200


TABLES = (
    PRELUDE
    + """
#define FRAME(name, size, then) KEEP void name(void) { volatile char bytes[size]; touch(bytes); then; sink++; }
FRAME(idle, 8, ) FRAME(blink, 100, )
static void (*const drivers[])(void) = {idle, blink};
FRAME(erase, 1000, drivers[sink]()) FRAME(flash, 1200, drivers[sink]()) FRAME(dump, 1400, drivers[sink]())
const struct { int key; void (*run)(void); int more; } commands[] = {{1, erase}, {2, flash}, {3, dump}};
void (*volatile hook)(void);
"""
)


@pytest.mark.parametrize("compiler", [COMPILERS[place] for place in (1, 3, 7, 8)])
def test_a_call_through_a_constant_table_reaches_only_its_functions(tmp_path, compiler):
    source = f"{TABLES} void start(void) {{ commands[sink].run(); sink++; }}"
    image, frames = build(tmp_path, f"{compiler} -fdata-sections", source)
    assert image.stack.deepest.bytes == sum(frames[name] for name in ("start", "dump", "blink", "touch"))


@pytest.mark.parametrize("compiler", [COMPILERS[place] for place in (0, 1, 3, 7, 8)])
@pytest.mark.parametrize("call", ["(sink ? drivers[sink] : hook)()", "(sink & 2 ? drivers : &hook)[sink & 1]()"])
def test_a_pointer_that_may_come_from_elsewhere_still_reaches_all(tmp_path, compiler, call):
    source = f"{TABLES} void start(void) {{ volatile char bytes[500]; touch(bytes); {call}; sink++; }}"
    image, frames = build(tmp_path, compiler, source)
    assert image.stack.deepest.bytes >= sum(frames[name] for name in ("start", "dump", "blink"))


ELSEWHERE = {
    "a switch": """KEEP void run(void (*p)(void), int n) { volatile char bytes[500]; touch(bytes);
        switch (n) { default: p = drivers[sink]; case 1: p(); break; case 2: sink = 7; case 3: sink ^= 3; break;
                     case 4: sink = n; case 5: sink++; break; case 6: sink--; } sink++; }
        void start(void) { run(hook, sink); sink++; }""",
    "a gathered table": """#define ENTRY __attribute__((section("entries"), used)) void (*const
        ENTRY first)(void) = idle; ENTRY second)(void) = dump; ENTRY third)(void) = idle;
        extern void (*const __start_entries[])(void); const void *volatile other = &second, *volatile last = &third;
        KEEP void run(void) { volatile char bytes[500]; touch(bytes); __start_entries[sink](); sink++; }
        void start(void) { run(); sink++; }""",
}


@pytest.mark.parametrize("compiler", [COMPILERS[place] for place in (0, 1, 3, 7)])
@pytest.mark.parametrize("way", ELSEWHERE)
def test_no_way_to_another_function_is_overlooked(tmp_path, compiler, way):
    image, frames = build(tmp_path, compiler, f"{TABLES} const void *volatile named = commands;\n{ELSEWHERE[way]}")
    assert image.stack.deepest.bytes >= sum(frames[name] for name in ("run", "dump", "blink"))
