"""Thumb-2 on a Cortex-M, as GCC writes it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from trimtab.runtime.outlining.dialect import BY_TABLE, CALL_BYTES, LITERAL, Dialect, InstructionFacts
from trimtab.runtime.outlining.listing import Line

_ARCHITECTURE = re.compile(r"^\t\.arch (\S+)", re.MULTILINE)
_WITH_THUMB_2 = {"armv7-m", "armv7e-m", "armv8-m.main", "armv8.1-m.main"}
_CONDITION = "eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_LOAD = "ldr(s?[bh])?"
_PLAIN = re.compile(
    "(mov|mvn|neg|add|adc|sub|sbc|rsb|and|bic|orr|orn|eor|lsl|lsr|asr|ror|rrx|mul)s?|cm[pn]|tst|teq|addw|subw|mov[wt]"
    f"|ml[as]|[su]m(ull|lal)|sm(ul|la)[bt][bt]|[su]div|[su]xta?[bh]|[su]bfx|bf[ic]|clz|rbit|rev(16|sh)?|[su]sat|{_LOAD}"
    "|str[bh]?|(ldr|str)d|(ldm|stm)(ia|db)?|v(ldr|str|(ldm|stm)(ia|db)?|mov|add|sub|n?mul|div|n?ml[as]|fn?m[as]|neg"
    "|abs|sqrt|cmpe?|cvt|mrs)"
)
"""What each does depends on its operands and on the flags, and not on where it lies."""
_NUMBER = r"#?-?(0x[\da-f]+|\d+(\.\d+e[-+]\d+)?)"
_PLAIN_OPERAND = re.compile(rf"[rsd]\d+(-[rsd]\d+)?|[fis]p|lr|s[bl]|{_NUMBER}|ls[lr]|asr|ror|APSR_nzcv|FPSCR")
_PUNCTUATION = re.compile(r"[\s,\[\]{}!]+")
_POOL_WORD = re.compile(r"(\w+), (\.L\d+(?:\+\d+)?)")
_MOVES_THE_STACK = re.compile(r"sp, (sp, )?#\d+")
_WRITES_BACK_SP = re.compile(r"sp!|\[sp\],|\[sp[^]]*\]!")
_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*")


class ThumbDialect(Dialect):
    COMMENT_SIGN = "@"
    CALL, JUMP, RETURN = "bl", "b", "bx\tlr"
    MODE = (".syntax unified", ".thumb")
    FUNCTION_HEADER = (".thumb_func", ".type\t{name}, %function")

    @staticmethod
    def is_target_of(assembly: str) -> bool:
        named = set(_ARCHITECTURE.findall(assembly))
        return len(named) == 1 and named <= _WITH_THUMB_2

    def is_by_the_compiler(self, function: Sequence[Line]) -> bool:
        return any(line.text.startswith("\t@ args = ") for line in function)

    def describe(self, line: Line, *, is_conditional: bool) -> InstructionFacts | None:
        name = line.word.partition(".")[0]
        name = name[:-2] if is_conditional else name
        parts = list(filter(None, _PUNCTUATION.split(line.operands)))
        found = self._control(name, line.operands, parts) or _other(name, line, parts)
        if found and is_conditional:
            in_a_stub = "" if found.is_call else found.in_a_stub
            return found._replace(goes_on=True, sets_link=False, saves_link=False, in_a_stub=in_a_stub)
        return found

    def _control(self, name: str, operands: str, parts: Sequence[str]) -> InstructionFacts | None:
        if re.fullmatch("it[te]{0,3}", name):
            return InstructionFacts(f"{name}\t{operands}", governs=len(name) - 1)
        if name == "bl" and _SYMBOL.fullmatch(operands):
            # The linker turns the call of a missing weak function into nothing, and a jump to one as well.
            jump = "" if operands in self._declarations.weak else f"b\t{operands}"
            return InstructionFacts(jump, is_call=True, size=CALL_BYTES, sets_link=True)
        if name == "blx" and re.fullmatch(r"r\d+|[fi]p|lr", operands):
            is_by_link = operands == "lr"
            return InstructionFacts(
                "" if is_by_link else f"bx\t{operands}", True, reads_link=is_by_link, sets_link=True
            )
        if re.fullmatch(f"bx?|b({_CONDITION})|cbn?z", name):
            goes_on = name not in ("b", "bx")
            is_local = parts[-1].startswith(".L")
            target = parts[-1] if is_local else BY_TABLE if name == "bx" and operands != "lr" else ""
            return InstructionFacts(goes_on=goes_on, target=target, reads_link=not is_local)
        if name in ("tbb", "tbh") or (name == "ldr" and re.fullmatch(r"pc, \[\w+, \w+, lsl #2\]", operands)):
            return InstructionFacts(goes_on=False, target=BY_TABLE, reads_link="lr" in parts)
        if (name == "pop" and "pc" in parts) or (name == "ldr" and operands == "pc, [sp], #4"):
            return InstructionFacts(goes_on=False)
        return None


def _other(name: str, line: Line, parts: Sequence[str]) -> InstructionFacts | None:
    only_sets_link = bool(re.fullmatch(f"{_LOAD}|mov", name)) and parts[0] == "lr" and "lr" not in parts[1:]
    sets_link = only_sets_link or (name == "pop" and "lr" in parts)
    saves_link = name == "push" and "lr" in parts
    staying = InstructionFacts(reads_link="lr" in parts and not sets_link, sets_link=sets_link, saves_link=saves_link)
    if name in ("push", "pop", "vpush", "vpop", "adr", "nop"):
        return staying
    if not _PLAIN.fullmatch(name):
        return None
    if parts[0] == "sp" and not re.match("v?(ldm|stm)", name):
        is_by_a_constant = re.fullmatch("(add|sub)w?", name) and _MOVES_THE_STACK.fullmatch(line.operands)
        return staying if is_by_a_constant else None
    if loaded := _POOL_WORD.fullmatch(line.operands):
        if name != "ldr" or not re.fullmatch(r"r\d+|[fi]p", loaded[1]):
            return None if loaded[1] == "pc" else staying
        return InstructionFacts(f"{line.word}\t{loaded[1]}, {LITERAL}", pool_word=loaded[2])
    if name in ("movw", "movt") and "#:" in line.operands:
        return staying
    if not all(map(_PLAIN_OPERAND.fullmatch, parts)):
        return None
    stays = "lr" in parts or _WRITES_BACK_SP.search(line.operands)
    return staying if stays else InstructionFacts(f"{line.word}\t{line.operands}")
