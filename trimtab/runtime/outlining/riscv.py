"""RV32, as GCC writes it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from trimtab.runtime.outlining.dialect import BY_TABLE, CALL_BYTES, Dialect, InstructionFacts
from trimtab.runtime.outlining.listing import Line

_ARCHITECTURE = re.compile(r'^\t\.attribute arch, "rv32', re.MULTILINE)
_PLAIN = re.compile(
    "li|lui|lla|mv|not|neg|(add|and|or|xor|sll|srl|sra)i?|sub|slti?u?|sgtu?|s(eq|ne|lt|gt)z|mul(h|hu|hsu)?|(div|rem)u?"
    r"|l[bh]u?|lw|s[bhw]|[sz]ext\.[bh]|sh[123]add|(and|or)n|xnor|c[lt]z|cpop|(min|max)u?|ro[lr]i?|rev8"
    r"|b(set|clr|inv|ext)i?|f[ls][wd]|f(add|sub|mul|div|sqrt|n?m(add|sub)|neg|abs|mv|cvt|sgnj[nx]?|eq|[lg][te])(\.\w+)+"
)
"""What each does depends on its operands, and not on where it lies."""
_REGISTER = r"zero|ra|[sgt]p|f?[ast]\d+"
_PLAIN_OPERAND = re.compile(rf"{_REGISTER}|-?(0x[\da-f]+|\d+)|rtz|rne|%(hi|lo)")
_SYMBOL = re.compile(r"([A-Za-z_.][\w.$]*)([-+]\d+)?")
_PUNCTUATION = re.compile(r"[\s,()]+")
_SAVES_OR_RESTORES = re.compile(r"f?s\d+,-?\d+\(sp\)")


class RiscVDialect(Dialect):
    COMMENT_SIGN = "#"
    CALL, JUMP, RETURN = "call", "j", "ret"
    MODE = ()
    FUNCTION_HEADER = (".type\t{name}, @function",)

    @staticmethod
    def is_target_of(assembly: str) -> bool:
        return bool(_ARCHITECTURE.search(assembly))

    def describe(self, line: Line, *, is_conditional: bool) -> InstructionFacts | None:
        parts = list(filter(None, _PUNCTUATION.split(line.operands)))
        return self._control(line.word, parts) or self._other(line, parts)

    def _control(self, name: str, parts: Sequence[str]) -> InstructionFacts | None:
        if name == "call" and len(parts) == 1 and _SYMBOL.fullmatch(parts[0]):
            return InstructionFacts(self._jump_to(parts[0]), is_call=True, size=CALL_BYTES, sets_link=True)
        if name == "call" and parts[0] == "t0" and parts[1].startswith("__riscv_save_"):
            return InstructionFacts(reads_link=True, saves_link=True)
        if name == "jalr" and len(parts) == 1:
            is_by_link = parts[0] == "ra"
            return InstructionFacts(
                "" if is_by_link else f"jr\t{parts[0]}", True, reads_link=is_by_link, sets_link=True
            )
        if name in ("ret", "jr", "tail"):
            is_restored = name == "tail" and parts[0].startswith("__riscv_restore_")
            target = BY_TABLE if name == "jr" and parts != ["ra"] else ""
            return InstructionFacts(goes_on=False, reads_link=not is_restored, target=target)
        if re.fullmatch("j|b(eq|ne)z?|b[lg][te][uz]?", name) and parts[-1].startswith(".L"):
            return InstructionFacts(goes_on=name != "j", target=parts[-1], reads_link="ra" in parts)
        return InstructionFacts() if name == "nop" else InstructionFacts(goes_on=False) if name == "ebreak" else None

    def _jump_to(self, callee: str) -> str:
        """`tail` reaches any address but takes a register, in which GCC may keep a value if it knows the callee."""
        known = self._declarations
        if callee in known.weak or (callee in known.defined and callee not in known.ordinary_functions):
            return ""
        return f"{'j' if callee in known.defined else 'tail'}\t{callee}"

    def _other(self, line: Line, parts: Sequence[str]) -> InstructionFacts | None:
        named = [_SYMBOL.fullmatch(part) for part in parts if not _PLAIN_OPERAND.fullmatch(part)]
        if not (_PLAIN.fullmatch(line.word) and all(named)):
            return None
        if parts[0] == "sp":
            return InstructionFacts() if line.word == "addi" and parts[1] == "sp" and not named else None
        if "ra" in parts:
            only_sets_link = line.word == "lw" and parts[0] == "ra" and "ra" not in parts[1:]
            saves_link = line.word == "sw" and parts[0] == "ra" and parts[-1] == "sp"
            return InstructionFacts(reads_link=not only_sets_link, sets_link=only_sets_link, saves_link=saves_link)
        # The stack figure finds the address of code by its two halves, and a debugger a register by its place.
        may_name_code = any(symbol and not self._is_data(symbol[1]) for symbol in named)
        stays = may_name_code or _SAVES_OR_RESTORES.fullmatch(line.operands)
        return InstructionFacts("" if stays else f"{line.word}\t{line.operands}")

    def _is_data(self, symbol: str) -> bool:
        return symbol.startswith((".LC", ".LANCHOR")) or symbol in self._declarations.variables
