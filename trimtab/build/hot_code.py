"""What a limit on slowdown keeps from being made small, and the flags that this takes."""

from collections.abc import Collection
from typing import NamedTuple

from trimtab.build.link_options import Flags
from trimtab.build.recorded import Recorded
from trimtab.runtime.builds.levels_by_function import flags_for_clang, flags_for_gcc


class HotCode(NamedTuple):
    """Functions, by their symbols without any suffix."""

    fast: frozenset[str] = frozenset()
    """They keep the build's own level."""
    busy: frozenset[str] = frozenset()
    """A profile shows most of the time in them."""

    @property
    def guarded(self) -> frozenset[str]:
        """No search changes them."""
        return self.fast | self.busy

    def flags_for(self, one: Recorded, defined: Collection[str]) -> Flags:
        """In the place of a level for size, for a compile that defines a fast function."""
        small = set(defined) - self.fast
        if one.compiler.toolchain.sets_levels_by_flags:
            return tuple(flags_for_clang(self.fast.intersection(defined), one.command.level))
        return () if one.command.is_cxx else tuple(flags_for_gcc(small))
