"""The order in which a linked file runs its constructors and destructors."""

from __future__ import annotations

import re
from collections.abc import Sequence

from trimtab.runtime.elf import Elf
from trimtab.runtime.linked_file import LinkedFile

Names = frozenset[str]
"""Of one function. Folding gives it several."""
_TABLES = ("preinit_array", "init_array", "fini_array")
_OLDER_TABLES = {"init_array": ".ctors", "fini_array": ".dtors"}
_IN_AN_OBJECT = re.compile(r"\.((pre)?init_array|fini_array|[cd]tors)(\..*)?")
_SETS_UP_A_LIBRARY = re.compile(r"register_fini|_GLOBAL__sub_[ID]_(_ZN9__gnu_cxx9__freeresEv|__cxa_get_globals_fast)")
"""Each goes with the part of newlib or libstdc++ that it is for, and none needs another."""
_OF_A_LIBRARY = frozenset({"the run-time library's set-up"})


def has_constructors(elf: Elf) -> bool:
    """Of an object. Destructors count too."""
    return any(_IN_AN_OBJECT.fullmatch(name) and section.size for name, section in zip(elf.names, elf.sections))


def constructors_of(linked: LinkedFile) -> list[Names]:
    """In the order of their tables. One that the file does not define has no name."""
    places = (place for table in _TABLES for place in _places(linked, table))
    pointers = (linked.pointer_at(place) for place in places)
    return [_names_at(linked, pointer & ~linked.thumb_bit) for pointer in pointers]


def table_name(symbol: str) -> str:
    """Without what LTO appends. Unlike others, a constructor's name may have its file's, with a dot."""
    return re.sub(r"(\.(lto_priv|llvm|constprop|isra|part)?\.?\d+)+$", "", symbol)


def _names_at(linked: LinkedFile, address: int) -> Names:
    return frozenset(table_name(symbol.name) for symbol in linked.functions.get(address, ()))


def _places(linked: LinkedFile, table: str) -> range:
    """A linker script may put the table into another section, between two symbols."""
    elf = linked.elf
    bounds = {symbol.name: symbol.value for symbol in elf.symbols if symbol.name.startswith(f"__{table}_")}
    if name := next((name for name in (f".{table}", _OLDER_TABLES.get(table)) if name in elf.names), None):
        section = elf.sections[elf.names.index(name)]
        return range(section.address, section.address + section.size, linked.word_bytes)
    return range(bounds.get(f"__{table}_start", 0), bounds.get(f"__{table}_end", 0), linked.word_bytes)


def _or_the_librarys(names: Names) -> Names:
    return _OF_A_LIBRARY if any(map(_SETS_UP_A_LIBRARY.fullmatch, names)) else names


def out_of_order(plain: Sequence[Names], now: Sequence[Names]) -> Names | None:
    """The constructors that are gone, new or in another place. None if all are as they were."""
    plain = [names for names in plain if names in now or _or_the_librarys(names) != _OF_A_LIBRARY]
    plain, now = (list(map(_or_the_librarys, table)) for table in (plain, now))
    if len(plain) == len(now) and all(before & after or before == after for before, after in zip(plain, now)):
        return None
    in_plain, in_now = (frozenset[str]().union(*table) for table in (plain, now))
    gone_or_new = [names for table, other in ((plain, in_now), (now, in_plain)) for names in table if not names & other]
    if any(gone_or_new):
        return frozenset[str]().union(*gone_or_new)
    if len(plain) != len(now):  # of several with one name
        counts = {name: sum(name in one for one in plain) - sum(name in one for one in now) for name in in_plain}
        return frozenset(name for name, difference in counts.items() if difference)
    return frozenset[str]().union(*(before for before, after in zip(plain, now) if not before & after))
