"""What a limit on slowdown keeps from being made small, and the flags that this takes."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from trimtab.build.link_options import Flags
from trimtab.build.recorded import Recorded
from trimtab.runtime.builds.levels_by_function import flags_for_clang, flags_for_gcc
from trimtab.runtime.commands.command import is_level


class HotCode(NamedTuple):
    """Functions, by their symbols without any suffix."""

    fast: frozenset[str] = frozenset()
    """They get no level that is smaller than `level`."""
    busy: frozenset[str] = frozenset()
    """A profile shows most of the time in them."""
    level: str | None = None
    """Of clang's fast functions, if one that is smaller than the build's own will do."""
    is_everything: bool = False
    """Whether all functions are fast, also the inline ones that only another level leaves in the program."""

    @property
    def guarded(self) -> frozenset[str]:
        """No search changes them."""
        return self.fast | self.busy

    def flags_for(self, one: Recorded, defined: Collection[str], vetted_level: Callable[[str], Flags]) -> Flags:
        """In the place of a level for size, for a compile that defines a fast function."""
        small = set(defined) - self.fast
        if one.compiler.toolchain.sets_levels_by_flags:
            for_the_level = vetted_level(self.level) if self.level else ()
            if self.is_everything:
                return for_the_level
            level = next(filter(is_level, for_the_level), one.command.level)
            return *for_the_level, *flags_for_clang(self.fast.intersection(defined), level)
        return () if one.command.is_cxx else tuple(flags_for_gcc(small))
