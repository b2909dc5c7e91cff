"""Tell which option a flag sets, so that the user's own choice is never overridden. The launcher imports this."""

import re
from collections.abc import Iterable

from trimtab.toolchain.command import Option


def option_name(flag: str) -> str:
    """The same for `-fx` and `-fno-x`, and for any value and spelling of a parameter or an LLVM option."""
    return re.sub(r"^(--param=?|-mllvm=?-+|-f(no-)?)", "", flag).partition("=")[0]


def named_by(options: Iterable[Option]) -> set[str]:
    return {option_name("".join(option)) for option in options if option[0].startswith(("-f", "--param", "-mllvm"))}
