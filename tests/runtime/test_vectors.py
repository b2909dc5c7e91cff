"""The handlers of processors whose vectors are not a Cortex-M's."""

import pytest
from linking import AARCH64, CLANG, CLASSIC_ARM, PRELUDE, RISCV, link

from trimtab.runtime.safeguards.images import ImageGuarantees

SCRIPT = "SECTIONS { . = 0x10000; .vectors : { *(.vectors) } .text : { *(.text*) } .bss : { *(.*bss*) } }"
MERGED_SCRIPT = "SECTIONS { . = 0x10000; .text : { *(.vectors) *(.text*) } .bss : { *(.*bss*) } }"
HANDLERS = """
void start(void) { for (;;) sink++; }
void fault(void) { for (;;); }
void tick(void) { volatile char bytes[800]; touch(bytes); sink++; }
"""
SLOTS = """
    .balign 2048; table: b fault; .balign 128; b fault; .balign 128
    stp x0, x30, [sp, #-16]!; bl TICK; ldp x0, x30, [sp], #16; eret; .balign 128"""
RISCV_JUMPS = ".option norvc; table: j fault; .word 0; j TICK; j fault"
TABLES = [
    (RISCV, RISCV_JUMPS),
    (f"{CLANG}riscv64-none-elf", RISCV_JUMPS),
    (RISCV, "table: .word 0, fault, 0, TICK"),
    (RISCV, ".word fault, TICK"),
    (AARCH64 + " -Wl,--build-id=none", SLOTS),
    (f"{CLANG}aarch64-none-elf", SLOTS),
    (CLASSIC_ARM, "table: b fault; b .; nop; b TICK"),
    (f"{CLANG}armv7a-none-eabi", "ldr pc, =fault; ldr pc, =fault; .word 0; ldr pc, =TICK; .ltorg"),
]


def image(folder, compiler, table, script, *options):
    (folder / "a.ld").write_text(script)
    sources = {"a.S": f'.section .vectors, "ax"; {table}'.replace(";", "\n"), "b.c": PRELUDE + HANDLERS}
    return link(folder, " ".join([compiler, "-ffunction-sections -T a.ld", *options]), sources)


@pytest.mark.parametrize("script", [SCRIPT, MERGED_SCRIPT])
@pytest.mark.parametrize(("compiler", "table"), TABLES)
def test_each_vector_keeps_its_handler(tmp_path, compiler, table, script):
    plain = image(tmp_path, compiler, table, script, "-DTICK=tick")
    guarantees = ImageGuarantees.of(plain.linked, plain.graph, ())

    def loss(*options):
        candidate = image(tmp_path, compiler, table, script, *options)
        return guarantees.loss_in(candidate.linked, candidate.graph)

    assert plain.stack.deepest.bytes > 800
    assert loss("-DTICK=tick", "-O1") is None
    assert "would no longer point to tick" in loss("-DTICK=fault").reason
    assert "the vector table would be lost" in loss("-DTICK=tick", "-Wl,--gc-sections").reason


def test_a_handler_that_has_only_a_label_comes_on_top(tmp_path):
    source = """
        .globl start; start: la a0, trap; j .
        .globl trap; trap: addi sp, sp, -64; call tick; addi sp, sp, 64; mret"""
    handlers = PRELUDE + HANDLERS.replace("start", "unused")
    assert link(tmp_path, RISCV, {"a.S": source, "b.c": handlers}).stack.interrupt_bytes > 864
