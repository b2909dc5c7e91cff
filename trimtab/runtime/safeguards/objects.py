"""The rules that are checked on objects: where code is placed, and which of _FORTIFY_SOURCE's checks it makes.

Every advised object is compared with the plain build's. The rules are strict where an object does not tell
enough, since a false alarm costs only one unit's gain.
"""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from trimtab.runtime.elf import ALLOC, FUNCTION, OBJECT, WRITE, Elf, Symbol, reading_elf

_COMPILERS_CODE = re.compile(r"\.l?text(?:\.(?:startup|hot|unlikely|exit|split|unknown)(?=\.|$))?(?:\.(.*))?")
_COMPILERS_DATA = re.compile(
    r"\.([lst]?(data|rodata|bss)|gcc_except_table|ARM\.|eh_frame|(pre)?init_array|fini_array|[cd]tors|toc|note).*"
)
_UNWIND_TABLES = (".eh_frame", ".ARM.exidx", ".ARM.extab", ".gcc_except_table", ".sframe")
# The checks of printing to a stream need no buffer's size, so no change to the code around them can lose them.
_BOUNDS_CHECK = re.compile(r"__(?!v?[fd]?w?printf|v?syslog|longjmp)\w+_chk")

# A pattern that starts with fixed text is found many times faster, so each of these does.
_ATTRIBUTE_NAMES = [re.compile(name + rb'_*\s*\(\s*"') for name in (b"section", b"warning", b"error")]
_CHECK_CALL, _RESERVED_NAME = re.compile(rb"_chk\s*\("), re.compile(rb"\b__\w+\Z")
_OPEN_ATTRIBUTE = re.compile(rb"(?:__attribute|\[\[)[^;{}]*\Z")
_IMPORT, _LINE_START = re.compile(rb"import\b"), re.compile(rb"^\s*(?:export\s+)?\Z", re.MULTILINE)
_PRAGMA = re.compile(rb"pragma\s+clang\s+(?:section|module)")
_LONGEST_ATTRIBUTES, _LONGEST_NAME = 1000, 100


def may_have_guarantees(preprocessed: bytes) -> bool:
    """Whether a source names a section, is fortified, or has warnings that depend on inlining.

    The launcher asks this so as to compile only such sources twice. What a C++ module brings in cannot be seen.
    """

    def has(sign: re.Pattern[bytes], after: re.Pattern[bytes], within: int) -> bool:
        starts = (found.start() for found in sign.finditer(preprocessed))
        return any(after.search(preprocessed, max(start - within, 0), start) for start in starts)

    return (
        any(has(name, _OPEN_ATTRIBUTE, _LONGEST_ATTRIBUTES) for name in _ATTRIBUTE_NAMES)
        or has(_CHECK_CALL, _RESERVED_NAME, _LONGEST_NAME)
        or has(_IMPORT, _LINE_START, _LONGEST_NAME)
        or bool(_PRAGMA.search(preprocessed))
    )


@dataclasses.dataclass(frozen=True)
class Guarantees:
    """What an object does that every advised version of it must do too."""

    placed: Mapping[str, Sequence[str]]
    """The functions, or the data in its order, of each section that the user named."""
    outward: Mapping[tuple[str, str], int]
    """How often a placed function refers to code or constants outside its section, by function and target."""
    inward: Mapping[str, int]
    """How often each section of placed code is referred to from outside."""
    bounds_checks: Mapping[str, int]
    functions: frozenset[str]
    """Those that are placed or make a bounds check. A search does well to leave them alone."""

    def breach_by(self, object_code: bytes) -> str | None:
        """How an advised object breaks the rules, or None if it keeps them."""
        return next(self._breaches(_read(object_code)), None)

    def _breaches(self, advised: Guarantees) -> Iterator[str]:
        for section, names in self.placed.items():
            now = advised.placed.get(section, ())
            yield from (f"{name} would leave the section {section}" for name in names if name not in now)
            if [name for name in now if name in names] != list(names):
                yield f"the section {section} would change its order"
        for (function, target), count in advised.outward.items():
            if count > self.outward.get((function, target), 0):
                yield f"{function} would refer to {target}, which is outside its section"
        for section in self.placed:
            if advised.inward.get(section) != self.inward.get(section):
                yield f"code of the section {section} would be copied out of it, or used in other places"
        for check, count in self.bounds_checks.items():
            if advised.bounds_checks.get(check, 0) < count:
                yield f"a call of {check}, which _FORTIFY_SOURCE adds, would be lost"


def guarantees_of(plain_object: bytes) -> Guarantees | None:
    """None if there is nothing to keep, as in most objects."""
    found = _read(plain_object)
    return found if found.placed or found.bounds_checks else None


def is_bounds_check(function: str) -> bool:
    return bool(_BOUNDS_CHECK.fullmatch(function))


def is_users_code(section: str, functions: Sequence[Symbol]) -> bool:
    if not (usual := _COMPILERS_CODE.fullmatch(section)):
        return True
    own_name = usual[1]  # as -ffunction-sections gives
    return bool(own_name) and not any(f"{function.name}.".startswith(f"{own_name}.") for function in functions)


def is_users_data(section: str) -> bool:
    return not (_COMPILERS_DATA.fullmatch(section) or _COMPILERS_CODE.fullmatch(section))


def _function_at(functions: Sequence[Symbol], offset: int) -> str:
    around = (f.name for f in functions if f.value - 1 <= offset < f.value + f.size)  # Thumb addresses are odd
    return max(around, default="a function")


def _outside_target(elf: Elf, symbol: Symbol) -> tuple[str, bool] | None:
    """A name for the code or constant that a symbol stands for, and whether it is the symbol's own."""
    section, name = elf.sections[symbol.section], elf.names[symbol.section]
    if symbol.section and section.flags & WRITE and not name.startswith(".data.rel.ro"):
        return None
    has_own_name = bool(symbol.binding or symbol.type == FUNCTION)
    return (symbol.name, True) if has_own_name else (name, False)


def _read(object_code: bytes) -> Guarantees:
    with reading_elf():
        elf = Elf(object_code)
        functions: dict[int, list[Symbol]] = defaultdict(list)
        placed: dict[str, list[str]] = defaultdict(list)
        for symbol in sorted(elf.symbols, key=lambda symbol: (symbol.section, symbol.value)):
            section = elf.names[symbol.section]
            if symbol.section and symbol.type == FUNCTION:
                functions[symbol.section].append(symbol)
            elif symbol.type == OBJECT and elf.sections[symbol.section].flags & ALLOC and is_users_data(section):
                placed[section].append(symbol.name)
        placed_code = {index for index, own in functions.items() if is_users_code(elf.names[index], own)}
        guarded = {function.name for index in placed_code for function in functions[index]}
        for section in {elf.names[index] for index in placed_code}:
            placed[section] += sorted(f.name for i in placed_code if elf.names[i] == section for f in functions[i])
        checks = {index for index, s in enumerate(elf.symbols) if not s.section and is_bounds_check(s.name)}

        outward, inward, bounds_checks = Counter[tuple[str, str]](), Counter[str](), Counter[str]()
        for index, relocations in elf.relocated_sections() if placed_code or checks else ():
            for offset, number, _, _ in relocations:
                symbol, section = elf.symbols[number], elf.names[index]
                if not number or section == elf.names[symbol.section] or section.startswith(_UNWIND_TABLES):
                    continue
                if number in checks:
                    bounds_checks[symbol.name] += 1
                    guarded.add(_function_at(functions[index], offset))
                if symbol.section in placed_code:
                    inward[elf.names[symbol.section]] += 1
                if index in placed_code and (outside := _outside_target(elf, symbol)):
                    target, has_own_name = outside
                    reference = _function_at(functions[index], offset), target
                    outward[reference] = 1 if has_own_name else outward[reference] + 1
    return Guarantees(dict(placed), outward, inward, bounds_checks, frozenset(guarded))
