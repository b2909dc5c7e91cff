"""The questions that a compiler can ask, one file each."""

from trimtab.problems.allocation import AllocationLayout
from trimtab.problems.eviction import Eviction
from trimtab.problems.priority import Priority

ALLOCATION: dict[str, type[AllocationLayout]] = {layout.NAME: layout for layout in (Priority, Eviction)}
"""The problems that have an episode for each function."""
