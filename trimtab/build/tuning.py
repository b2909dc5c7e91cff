"""All that we change about the programs that GCC builds, besides their link options."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from trimtab.runtime.code_generation import ByFunction
from trimtab.runtime.commands.names import option_name

EVERY_FILE: tuple[str, ...] = ()
THE_LINK = ""
"""Stands among the sources for an LTO link."""


@dataclasses.dataclass(frozen=True)
class Tuning:
    flags: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """The sources that get each. Those for EVERY_FILE also go to an LTO link."""
    skipped_passes: ByFunction = dataclasses.field(default_factory=dict)
    """By the names that GCC's -fdump-passes gives."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Tuning":
        flags, passes = (
            {k: tuple(map(str, v)) for k, v in stored[name].items()} for name in ("flags", "skipped_passes")
        )
        return cls(flags, passes)

    def __bool__(self) -> bool:
        return bool(self.flags or self.skipped_passes)

    def flags_for(self, source: str) -> list[str]:
        return [flag for flag, sources in self.flags.items() if sources == EVERY_FILE or source in sources]

    def pass_flags(self, is_wanted: Callable[[str], bool] = bool) -> list[str]:
        """For the command that generates the code of the wanted functions."""
        wanted = {name: list(filter(is_wanted, functions)) for name, functions in self.skipped_passes.items()}
        return [f"-fdisable-{name}={','.join(functions)}" for name, functions in wanted.items() if functions]

    def with_flags(self, flags: Mapping[str, tuple[str, ...]]) -> "Tuning":
        """Each takes the place of any other value for its option."""
        names = set(map(option_name, flags))
        others = {flag: sources for flag, sources in self.flags.items() if option_name(flag) not in names}
        return dataclasses.replace(self, flags=others | dict(flags))
