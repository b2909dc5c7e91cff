"""Tell which option a flag sets, so that the user's own choice is never overridden. The launcher imports this."""

import re
from collections.abc import Iterable

from trimtab.runtime.commands.command import Option, grouped

_IMPLIED = {
    "freestanding|builtin.*": ("tree-loop-distribute-patterns",),  # or a program's own memset may call itself
    "tree-vectorize": ("tree-loop-vectorize", "tree-slp-vectorize"),
    "-m(no-)?outline": ("enable-machine-outliner",),
    "ipa-icf": ("ipa-icf-functions", "ipa-icf-variables"),
}


def option_name(flag: str) -> str:
    """The same for `-fx` and `-fno-x`, and for any value and spelling of a parameter or an LLVM option."""
    return re.sub(r"^(--param=?|-mllvm=?-+|-f(no-)?)", "", flag).partition("=")[0]


def named_by(options: Iterable[Option]) -> set[str]:
    """The options that these set, or imply a choice of."""
    names = {option_name("".join(option)) for option in options if option[0].startswith(("-f", "--param", "-m"))}
    return names | {
        implied for pattern, own in _IMPLIED.items() if any(re.fullmatch(pattern, n) for n in names) for implied in own
    }


def without_taken(flags: Iterable[str], own_flags: Iterable[str]) -> tuple[str, ...]:
    """The flags whose options a command with `own_flags` leaves open."""
    taken = named_by(grouped(iter(own_flags)))
    return tuple(flag for flag in flags if option_name(flag) not in taken)
