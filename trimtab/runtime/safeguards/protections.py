"""What a command asks for that added flags could take away. The launcher imports this."""

import re

from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.options import Trait
from trimtab.toolchains import Toolchain

HARDENED, FORTIFIED, ALIGNED = "hardened", "fortified", "aligned"

Protections = tuple[str, ...]
"""A command's level, and then those of the three words above that hold for it.

Flags are vetted for one such value, and the launcher gives them only to commands that have it.
"""


def protections_of(command: Command, toolchain: Toolchain) -> Protections:
    # Clang's flags leave fortification and alignment alone, and its corpus does not keep a command's macros.
    fortify = command.last(r"-(Wp,.*)?[DU]_FORTIFY_SOURCE.*") or ""
    holds = {
        HARDENED: bool(command.having(Trait.HARDENS)),
        FORTIFIED: toolchain.flags_can_lose_protections and bool(re.search(r"D_FORTIFY_SOURCE(?!=0)", fortify)),
        ALIGNED: toolchain.flags_can_lose_protections and bool(command.last(r"-falign-.*")),
    }
    return (command.level, *(word for word, is_true in holds.items() if is_true))
