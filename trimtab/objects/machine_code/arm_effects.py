"""What an instruction of 32-bit Arm does, wherever it lies and if its condition holds."""

import functools
import re

from trimtab.objects.machine_code.instruction import (
    PADDING,
    SP,
    UNREADABLE,
    Access,
    Flow,
    Instruction,
    Operand,
    Operation,
    assigning,
    signed,
)
from trimtab.objects.machine_code.text import number

_REGISTER = re.compile(r"\b(r\d+|sb|sl|fp|ip|sp|lr|pc)\b")
_WRITES_BACK = re.compile(r"\[(\w+)(?::\w+)?(?:, ([^\]]+))?\]!|\[(\w+)(?::\w+)?\], (.+)")
_BELOW = re.compile(r"\[sp, #-(\w+)\]$")
_SCALED = re.compile(r"\[?(?!sp|pc)(\w+), (\w+), lsl #(\d)\]?")
_A_PRODUCT = "product"
"""Stands for a register of which nothing is known."""
_PLACE = re.compile(r"\[(?!sp)\w+(?:, #(-?\w+))?\]$")
_ONLY_READS = re.compile(r"cm[pn]|tst|teq|msr|str[bhd]?|v(str|lstm|lldm).*|pl[di].*")
_WRITES_SEVERAL = re.compile(r"(ldrd|ldrexd|ldaexd|[us]mull|[us]mlal|umaal|smlsld|mrr?c|vmov|swp|[al]s[lr]l).*")
_SEVERAL_WORDS = re.compile(r"v?(push|pop|ldm|stm)([id][ab])?")
_OPERATIONS = {
    "add": Operation.ADD,
    "addw": Operation.ADD,
    "sub": Operation.SUBTRACT,
    "subw": Operation.SUBTRACT,
    "and": Operation.AND,
    "lsl": Operation.SHIFT_LEFT,
    "lsr": Operation.SHIFT_RIGHT,
}
_SAVED_STATUS_BYTES = 8


@functools.lru_cache(maxsize=1 << 14)
def effect_of(name: str, text: str, *, sets_flags: bool) -> Instruction:
    operands = text.split(", ")
    if special := _branch(name, operands) or _system(name, operands):
        return special
    if _SEVERAL_WORDS.fullmatch(name):
        return _several_words(name, text)
    instruction = _assignment(name, operands) or _any_other(name, text)
    if operands[0] != "pc" or not (instruction.assigns or "pc" in instruction.clobbers):
        return instruction
    if sets_flags:
        return Instruction(Flow.INTERRUPT_RETURN)
    if instruction.grows < 0 or text == "pc, lr":
        return instruction._replace(flow=Flow.RETURN)
    is_table = text.startswith("pc, [pc, r") or (name == "add" and (len(operands) == 2 or operands[1] == "pc"))
    return instruction._replace(flow=Flow.TABLE_JUMP if is_table else Flow.JUMP)


def _branch(name: str, operands: list[str]) -> Instruction | None:
    if name in ("tbb", "tbh"):
        return Instruction(Flow.TABLE_JUMP)
    if name in ("bl", "blx"):
        target = number(operands[0])
        return Instruction(Flow.CALL, target, through=operands[0] if target is None else None)
    if name == "blxns":
        return Instruction(Flow.CALL, grows=_SAVED_STATUS_BYTES, leaves_secure_state=True)
    if name in ("bx", "bxj", "bxns"):
        flow = Flow.RETURN if operands[0] == "lr" else Flow.JUMP
        return Instruction(flow, through=operands[0], leaves_secure_state=name == "bxns")
    if name in ("b", "cbz", "cbnz"):
        return Instruction(Flow.JUMP, number(operands[-1]), is_conditional=name != "b")
    return None


def _system(name: str, operands: list[str]) -> Instruction | None:
    if name in ("udf", "trap"):
        return Instruction(Flow.TRAP)
    if name == "nop" or (name == "mov" and operands in (["r8", "r8"], ["r0", "r0"])):
        return PADDING
    if name == "eret" or name.startswith("rfe"):
        return Instruction(Flow.INTERRUPT_RETURN)
    if name.startswith("srs"):
        return Instruction(grows=_SAVED_STATUS_BYTES) if (name, operands[0]) == ("srsdb", "sp!") else UNREADABLE
    if name == "msr" and operands[0] in ("msp", "psp"):
        return assigning(SP, Operation.ADD, operands[1])
    if name == "mrs" and operands[1] in ("msp", "psp"):
        return assigning(operands[0], Operation.ADD, SP)
    return None


def _several_words(name: str, text: str) -> Instruction:
    base, _, listed = text.partition("{")
    registers = tuple(listed.partition("}")[0].split(", "))
    size = len(registers) * (8 if listed.startswith("d") else 4)
    loads = "ldm" in name or "pop" in name
    flow = Flow.NEXT
    if loads and "pc" in registers:
        flow = Flow.INTERRUPT_RETURN if text.endswith("^") else Flow.JUMP if base not in ("", "sp!, ") else Flow.RETURN
    if name.endswith(("push", "pop")) or (base == "sp!, " and name.endswith(("ldm", "ldmia", "stmdb"))):
        stacked = () if name.startswith("v") else registers
        clobbers = (SP,) if loads and SP in registers else ()
        return Instruction(flow, grows=-size if loads else size, stacked=stacked, clobbers=clobbers)
    if loads and SP in registers and "!" not in base and name in ("ldm", "ldmdb") and not text.endswith("^"):
        offset = 4 * registers.index(SP) - (size if name == "ldmdb" else 0)  # an epilogue of the old APCS
        restoring = assigning(SP, Operation.LOAD, base.removesuffix(", "), offset)
        others = tuple(register for register in registers if register != SP)
        return restoring._replace(flow=Flow.RETURN if "pc" in registers else Flow.NEXT, clobbers=others)
    written_back = (base.partition("!")[0],) if "!" in base else ()
    is_below = base == "sp, " and name.endswith(("da", "db"))
    is_of_user_mode = text.endswith("^") and flow is Flow.NEXT
    loaded = registers if loads and not is_of_user_mode else ()
    return Instruction(flow, clobbers=written_back + loaded, accesses=Access(SP, size) if is_below else None)


def _operand(text: str) -> Operand:
    return text if (immediate := number(text)) is None else signed(immediate, 32)


def _assignment(name: str, operands: list[str]) -> Instruction | None:
    destination, values = operands[0], [_operand(operand) for operand in operands[1:]]
    if name == "ldr" and operands[1].startswith("[") and operands[-1].endswith("]") and len(values) <= 2:
        base = operands[1].strip("[]")
        is_below = base == SP and operands[-1].startswith("#-")
        return None if is_below else assigning(destination, Operation.LOAD, base, values[1] if values[1:] else 0)
    if (scaled := _SCALED.fullmatch(", ".join(operands[1:]))) and name in ("add", "ldr") and "pc" not in operands[0]:
        operation = Operation.LOAD if name == "ldr" else Operation.ADD
        return assigning(destination, operation, scaled[1], scaled[2], int(scaled[3]))
    match name, values:
        case "mla", [_, _, addend]:
            return assigning(destination, Operation.ADD, addend, _A_PRODUCT)
        case "mov" | "movw", [source]:
            return assigning(destination, Operation.ADD, source)
        case "mvn", [int(source)]:
            return assigning(destination, Operation.ADD, ~source)
        case "movt", [source]:
            return assigning(destination, Operation.INSERT, destination, source, 16)
        case "rsb", [right, left]:
            return assigning(destination, Operation.SUBTRACT, left, right)
        case "bic", [left, int(mask)]:
            return assigning(destination, Operation.AND, left, ~mask)
        case "bfc", [0, int(width)]:
            return assigning(destination, Operation.AND, destination, -1 << width)
        case _, [right] if name in _OPERATIONS:
            return assigning(destination, _OPERATIONS[name], destination, right)
        case _, [left, right] if name in _OPERATIONS:
            return assigning(destination, _OPERATIONS[name], left, right)
    return None


def _any_other(name: str, text: str) -> Instruction:
    before_address = text.partition("[")[0]
    registers = tuple(_REGISTER.findall(before_address))
    first = tuple(_REGISTER.findall(before_address.partition(", ")[0]))
    clobbers = () if _ONLY_READS.fullmatch(name) else registers if _WRITES_SEVERAL.fullmatch(name) else first
    if found := _WRITES_BACK.search(text):
        base, amount = found[1] or found[3], number(found[2] or found[4] or "")
        if base != SP or amount is None:
            return Instruction(clobbers=(*clobbers, base))
        is_push = name in ("str", "strd") and amount < 0 and found[1]
        return Instruction(grows=-amount, clobbers=clobbers, stacked=registers if is_push else ())
    below, place = _BELOW.search(text), _PLACE.search(text) if name in ("str", "strd") else None
    offsets = tuple(int(place[1] or "0", 0) + 4 * word for word in range(1 + (name == "strd"))) if place else ()
    return Instruction(
        clobbers=clobbers, accesses=Access(SP, int(below[1], 0)) if below else None, store_offsets=offsets
    )
