"""Advice: all that trimtab changes about one unit."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from trimtab.runtime.advisors import Advisor
from trimtab.runtime.allocator import Plans
from trimtab.runtime.code_generation import CodeGeneration

EVERY_FILE: tuple[str, ...] = ()
THE_LINK = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Advice:
    """With no fields given, the compile is the build's own. It holds only data, so it can travel to a worker."""

    flags: tuple[str, ...] = ()
    """They go after the command's own."""
    inlining: Advisor | None = None
    """None leaves inlining to the compiler."""
    sites: Mapping[int, int] = dataclasses.field(default_factory=dict)
    """Inlining decisions by any of a call site's names. The advisor is asked only about the other sites."""
    precedents: Mapping[int, int] = dataclasses.field(default_factory=dict)
    """The same, for a link's later edits. They come after `sites`, and change nothing in the code that a run saw."""
    has_policy: bool = False
    """Whether, in such a link, the result's policy decides the calls that are left."""
    allocation: Plans = dataclasses.field(default_factory=dict)
    allocation_if_edited: Plans = dataclasses.field(default_factory=dict)
    """What to follow, in a second compile, if `allocation` refuses a question."""
    generation: CodeGeneration = dataclasses.field(default_factory=CodeGeneration)
    flags_by_source: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """For a unit of several commands, the sources that get each flag: EVERY_FILE, or some, THE_LINK among them."""
    outlines: bool = False
    """Whether what GCC's LTO writes goes through our outliner."""
    by_part: Mapping[str, Advice] = dataclasses.field(default_factory=dict)
    """In a proposal, the parts of the unit that get advice of their own. The others stay as in the best so far."""

    @property
    def is_plain(self) -> bool:
        by_the_compiler = self.flags, self.flags_by_source, self.inlining, self.sites, self.allocation, self.generation
        return not (any(by_the_compiler) or self.outlines)
