"""What a program's objects and linker script place, and so which files and symbols LTO must not touch."""

import dataclasses
import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from trimtab.build.link_inputs import LinkedObject
from trimtab.build.recorded import Recorded
from trimtab.runtime.elf import ALLOC, EXECUTABLE, FUNCTION, OBJECT, WEAK, Elf, Symbol, reading_elf
from trimtab.runtime.safeguards.objects import guarantees_of, is_users_code, is_users_data
from trimtab.runtime.safeguards.reference import PLACES_OR_IS_FORTIFIED
from trimtab.runtime.sizes.measure import source_name

_WORD = re.compile(r"""([^\s(){},;"]+)"?\s*(\(?)""")
_OWN_SECTION = re.compile(
    r"\.(text|s?data|s?bss|s?rodata)\.(?!\*$|(startup|hot|unlikely|exit|rel|str|cst|sorted)(?![a-z_])).+"
)
"""A pattern for the sections that -ffunction-sections and -fdata-sections give to certain symbols."""
_HOOK = re.compile(r"_(?!Z).*|mem(cpy|move|set|cmp)|strlen|abort|exit|(m|c|re)alloc|free|puts|putchar|std(in|out|err)")
"""What libraries, or code that the compiler makes late, may call. LTO cannot see those calls."""
_NO_TYPE = 0


@dataclasses.dataclass(frozen=True)
class Placement:
    """With no fields given, nothing is known to be placed."""

    left_alone: Mapping[Recorded, str] = dataclasses.field(default_factory=dict)
    """The compiles that get no options, and why."""
    named_by_script: frozenset[Recorded] = frozenset()
    """Those of them whose objects show no sign of it."""
    fortified: frozenset[Recorded] = frozenset()
    symbols: frozenset[str] = frozenset()
    """All that is placed."""
    roots: frozenset[str] = frozenset()
    """The global ones among them."""
    hooks: frozenset[str] = frozenset()
    definitions: Mapping[str, Sequence[Recorded]] = dataclasses.field(default_factory=dict)
    """The compiles that define each function and variable, static or not."""


class _Script:
    """Reads more into a script than it says, since a false alarm costs only one file's gain."""

    def __init__(self, text: str, directory: str) -> None:
        words, self._directory = _WORD.findall(text), directory
        self._sections = [word for word, _ in words if _OWN_SECTION.fullmatch(word)]
        files = (word for word, bracket in words if bracket or re.search(r"\.(o|obj|a)\b|.:", word))
        self._files = [word for word in files if word.strip("*:")]

    def names_file(self, linked: LinkedObject) -> bool:
        paths = str(linked.path), os.path.relpath(linked.path, self._directory), linked.path.name
        names = [*paths, *(f":{path}" for path in paths)]
        if linked.member:
            names = [linked.member, *paths, *(f"{path}:{end}" for path in paths for end in ("", linked.member))]
        return any(fnmatch.filter(names, pattern.removeprefix("./")) for pattern in self._files)

    def names_section(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._sections)


def read_placement(objects: Sequence[LinkedObject], script_text: str, directory: str) -> Placement:
    script, left_alone = _Script(script_text, directory), dict[Recorded, str]()
    named, fortified = set[Recorded](), set[Recorded]()
    placed, hooks, definitions = list[Symbol](), set[str](), defaultdict[str, list[Recorded]](list)
    for linked in objects:
        one = linked.compile
        if linked.native is None:
            left_alone |= {one: "it cannot be checked against the safeguards"} if one else {}
            continue
        with reading_elf():
            elf = Elf(linked.native)
        defined = [s for s in elf.symbols if s.section and s.type in (_NO_TYPE, FUNCTION, OBJECT) and _has_own_name(s)]
        is_named = script.names_file(linked)
        by_script = [s for s in defined if is_named or script.names_section(elf.names[s.section])]
        placed += [*by_script, *_in_users_sections(elf, defined)]
        if one is None:
            continue
        hooks |= {symbol.name for symbol in defined if symbol.binding and _HOOK.fullmatch(symbol.name)}
        for name in {source_name(symbol.name) for symbol in defined}:
            definitions[name].append(one)
        if is_named or by_script:
            left_alone[one] = f"the linker script places {'it' if is_named else by_script[0].name} by name"
            named.add(one)
        if guarantees := guarantees_of(linked.native):
            left_alone.setdefault(one, f"it {PLACES_OR_IS_FORTIFIED}")
            fortified |= {one} if guarantees.bounds_checks else set()
    return Placement(
        left_alone,
        frozenset(named),
        frozenset(fortified),
        frozenset(source_name(symbol.name) for symbol in placed if not _is_inline_copy(symbol)),
        frozenset(symbol.name for symbol in placed if symbol.binding and not _is_inline_copy(symbol)),
        frozenset(hooks),
        dict(definitions),
    )


def _has_own_name(symbol: Symbol) -> bool:
    return bool(symbol.name) and not symbol.name.startswith(("$", ".L"))


def _is_inline_copy(symbol: Symbol) -> bool:
    return symbol.binding == WEAK and symbol.name.startswith("_Z")


def _in_users_sections(elf: Elf, defined: Sequence[Symbol]) -> Iterator[Symbol]:
    by_section = defaultdict(list)
    for symbol in defined:
        by_section[symbol.section].append(symbol)
    for index, symbols in by_section.items():
        flags, name = elf.sections[index].flags, elf.names[index]
        if flags & ALLOC and (is_users_code(name, symbols) if flags & EXECUTABLE else is_users_data(name)):
            yield from symbols
