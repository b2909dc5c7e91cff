"""The questions that a compiler can ask, one file each."""

from trimtab.runtime.questions.allocation import AllocationLayout
from trimtab.runtime.questions.eviction import Eviction
from trimtab.runtime.questions.priority import Priority

ALLOCATION: dict[str, type[AllocationLayout]] = {layout.NAME: layout for layout in (Priority, Eviction)}
"""The problems that have an episode for each function."""
