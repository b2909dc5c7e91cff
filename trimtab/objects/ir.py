"""Read LLVM's IR as clang prints it, and cut slices out of it.

A slice measures what inlining would save in a few functions, at the cost of generating code for those alone.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.objects.function_costs import FunctionCost

_DEFINITION = re.compile(r'^define [^@\n]*@([-\w.$]+|"[^"]*")\(.*\n(?:[^}].*\n|\n)*?}\n', re.MULTILINE)
_INSTRUCTION = re.compile(
    r"^  (?:%\S+ = )?(?:(?:must|no)?tail )?(?:(call|invoke) [^@\n]*@([-\w.$]+)\(|([a-z]\w+))", re.MULTILINE
)
_LINKAGE = re.compile(r"^define (?:(?:private|internal|available_externally|linkonce\w*|weak\w*|hidden|protected) )*")
_PRIVATE, _USE = re.compile(r"define (internal|private|linkonce\w*) "), re.compile(r"@([-\w.$]+)")
_COMDAT, _ATTRIBUTES = re.compile(r" comdat(\([^)]*\))?"), re.compile(r"(?= #\d+)")
_HAS_LABELS_AS_VALUES = re.compile(r"blockaddress\(@([-\w.$]+)")
_ASSEMBLY_WITH_NAMES = re.compile(r' asm [\w ]*"[^"]*[:.=]')
"""A label, a directive or an assignment may stand only once in a module."""
_DEBUG_NODE = re.compile(r"^(!\d+ = )(?:distinct )?!DI.*", re.MULTILINE)
_DEBUG_USE = re.compile(r",? !(?:dbg|DIAssignID) !\d+|\n +#dbg_.*|\n!llvm\.dbg\..*")
_DEBUG_VERSION = '!"Debug Info Version"'
_INTRINSIC = "llvm."
_MAKES_NO_CODE = ("llvm.lifetime", "llvm.assume", "llvm.experimental", "llvm.dbg", "llvm.invariant")


class Call(NamedTuple):
    """Stands for all the calls that one function makes to another."""

    caller: str
    callee: str


class FunctionIr(NamedTuple):
    opcodes: Sequence[str] = ()
    """The call of an intrinsic has that one's name, such as `memcpy`."""
    calls: Mapping[str, Sequence[int]] = {}
    """By callee, the places of its calls among the opcodes."""
    can_be_copied: bool = False
    is_only_called: bool = False
    """Whether it goes away with its last call: it is private, and nothing takes its address."""


class Ir:
    def __init__(self, text: str) -> None:
        if _DEBUG_VERSION in text:  # two copies of a function may not share their debug information
            text = _DEBUG_USE.sub("", _DEBUG_NODE.sub(r"\1!{}", text)).replace(_DEBUG_VERSION, '!"unused"')
        self._definitions = {found[1]: found[0] for found in _DEFINITION.finditer(text)}
        self._rest, self._with_label_values = _DEFINITION.sub("", text), set(_HAS_LABELS_AS_VALUES.findall(text))

    def functions(self) -> dict[str, FunctionIr]:
        functions = {name: self._read(name) for name in self._definitions}
        other_uses = Counter(name for text in (self._rest, *self._definitions.values()) for name in _USE.findall(text))
        other_uses.subtract(self._definitions.keys())
        for function in functions.values():
            other_uses.subtract({callee: len(places) for callee, places in function.calls.items()})
        return {
            name: function._replace(
                is_only_called=not other_uses[name] and bool(_PRIVATE.match(self._definitions[name]))
            )
            for name, function in functions.items()
        }

    def _read(self, name: str) -> FunctionIr:
        opcodes, calls = list[str](), defaultdict(list)
        for kind_of_call, callee, opcode in _INSTRUCTION.findall(self._definitions[name]):
            if callee.startswith(_MAKES_NO_CODE):
                continue
            if callee.startswith(_INTRINSIC):
                opcode = callee.split(".")[1]
            elif callee:
                calls[sys.intern(callee)].append(len(opcodes))
            opcodes.append(sys.intern(opcode or kind_of_call))
        has_labels = name in self._with_label_values or _ASSEMBLY_WITH_NAMES.search(self._definitions[name])
        return FunctionIr(opcodes, dict(calls), can_be_copied=not (has_labels or name.startswith('"')))

    def slice(self, calls: Sequence[Call]) -> str:
        """A module with a copy of each caller as it is, and one more for each of these calls, which is to be inlined.

        The functions themselves are left empty, so that all that refers to them stays valid.
        """
        parts = [self._rest]
        for name, text in self._definitions.items():
            parts.append(text if name in self._with_label_values else text.partition("\n")[0] + "\n  unreachable\n}\n")
        for callee in dict.fromkeys(call.callee for call in calls):
            parts.append(self._copy(callee, _to_inline(callee), "internal", " alwaysinline"))
        for caller in dict.fromkeys(call.caller for call in calls):
            parts.append(self._copy(caller, _unchanged(caller), "hidden"))
        for number, (caller, callee) in enumerate(calls):
            copy = self._copy(caller, _changed(number), "hidden")
            parts.append(copy.replace(f"@{callee}(", f"@{_to_inline(callee)}("))
        return "".join(parts)

    def _copy(self, function: str, name: str, linkage: str, attribute: str = "") -> str:
        head, _, body = self._definitions[function].partition("\n")
        head = _LINKAGE.sub(f"define {linkage} ", head.replace(" dso_local ", " ", 1))
        head = _ATTRIBUTES.sub(attribute, _COMDAT.sub("", head), count=1)
        return head.replace(f"@{function}(", f"@{name}(", 1) + "\n" + body


def saved_in_slice(calls: Sequence[Call], costs: Mapping[str, FunctionCost]) -> dict[Call, int]:
    """From what the functions of their slice cost, the bytes by which each caller shrinks."""
    return {
        call: costs[_unchanged(call.caller)].size - costs[_changed(number)].size
        for number, call in enumerate(calls)
        if _changed(number) in costs and _unchanged(call.caller) in costs
    }


def _to_inline(callee: str) -> str:
    return f"trimtab.inlined.{callee}"


def _unchanged(caller: str) -> str:
    return f"trimtab.unchanged.{caller}"


def _changed(number: int) -> str:
    return f"trimtab.changed.{number}"
