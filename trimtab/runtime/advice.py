"""Advice: all that trimtab changes about one unit."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from trimtab.runtime.advisors import Advisor
from trimtab.runtime.allocator import Plans
from trimtab.runtime.code_generation import CodeGeneration


@dataclasses.dataclass(frozen=True, eq=False)
class Advice:
    """With no fields given, the compile is the build's own. It holds only data, so it can travel to a worker."""

    flags: tuple[str, ...] = ()
    """They go after the command's own."""
    inlining: Advisor | None = None
    """None leaves inlining to the compiler."""
    sites: Mapping[int, int] = dataclasses.field(default_factory=dict)
    """Inlining decisions by any of a call site's names. The advisor is asked only about the other sites."""
    allocation: Plans = dataclasses.field(default_factory=dict)
    allocation_if_edited: Plans = dataclasses.field(default_factory=dict)
    """What to follow, in a second compile, if `allocation` refuses a question."""
    generation: CodeGeneration = dataclasses.field(default_factory=CodeGeneration)

    @property
    def is_plain(self) -> bool:
        return not (self.flags or self.inlining or self.allocation or self.generation)
