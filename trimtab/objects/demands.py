"""All that is asked of a smaller version of a linked file, by comparison with the plain one."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from trimtab.objects.call_graph import CallGraph, read_call_graph
from trimtab.objects.stack import Stack, read_stack
from trimtab.objects.stack_growth import bounded_growths, unbounded_growths
from trimtab.runtime.builds.regions import Region
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.comparison import Comparison
from trimtab.runtime.sizes.measure import ram_of

RAM, STACK = "ram", "stack"
"""The groups by which --allow lifts the two limits."""
_PENALTY_A_BYTE = 16


class Violation(NamedTuple):
    """A way in which a trial breaks a safeguard or a limit."""

    reason: str
    limit: str | None = None
    """RAM or STACK. None if nothing lets it through."""
    bytes: int = 0
    """By which it is over the limit."""
    functions: tuple[str, ...] = ()
    """Those that may be to blame."""
    is_recursion: bool = False

    def penalty(self, size: int) -> int:
        """No search takes a trial that has one over a sound one, and each prefers to be less far over a limit."""
        return size // 2 + _PENALTY_A_BYTE * self.bytes if self.limit else size


class Examined:
    """A linked file, of which each part is read when it is first needed."""

    def __init__(self, content: bytes, plain_stack: Stack | None = None) -> None:
        self.content, self.linked, self._plain_stack = content, LinkedFile(content), plain_stack

    @functools.cached_property
    def graph(self) -> CallGraph | None:
        return read_call_graph(self.linked)

    @functools.cached_property
    def stack(self) -> Stack | None:
        return read_stack(self.linked, self.graph, self._plain_stack) if self.graph else None


@dataclasses.dataclass(frozen=True)
class Demands:
    """It holds only data, so that each trial of a search can be held to it."""

    comparison: Comparison
    plain_stack: Stack | None
    most_ram: int | None
    most_stack_growth: int | None
    allows_unbounded_stack: bool = False
    """Whether a turn of a recursion may grow, and a frame come to be of unknown size, though the rest is limited."""
    plain_regions: Sequence[Region] = ()

    @property
    def limits_stack(self) -> bool:
        return self.plain_stack is not None and self.most_stack_growth is not None

    def examine(self, content: bytes) -> Examined:
        return Examined(content, self.plain_stack)

    def violation_in(
        self, candidate: Examined, regions: Sequence[Region] = (), lifted: Collection[str] = ()
    ) -> Violation | None:
        """`lifted` are the causes for which no file was kept."""
        plain_lacks = {region.name: region.lack for region in self.plain_regions}
        for region in (region for region in regions if region.lack > plain_lacks.get(region.name, 0)):
            overflow = f"{region.name} would overflow by {region.lack:,} bytes"
            return Violation(f"it would fail {region.name}" if region.is_check else overflow)
        comparison = self.comparison.without_regard_to(lifted)
        loss = comparison.loss_in(candidate.linked, candidate.graph if self.comparison.image else None)
        return Violation(loss.reason) if loss else self._over_a_limit(candidate)

    def _over_a_limit(self, candidate: Examined) -> Violation | None:
        if self.most_ram is not None and (growth := ram_of(candidate.linked.elf) - self.most_ram) > 0:
            return Violation(f"it takes {growth:,} more bytes of RAM, which --allow ram lets through", RAM, growth)
        plain, allowed = self.plain_stack, self.most_stack_growth
        if plain is None or allowed is None:
            return None
        if (now := candidate.stack) is None:
            return Violation("its stack cannot be read", STACK, 1)
        unbounded = () if self.allows_unbounded_stack else unbounded_growths(plain, now)
        violations = (
            Violation(one.reason, STACK, one.bytes, tuple(one.functions), one.is_recursion)
            for one in (*bounded_growths(plain, now, allowed), *unbounded)
        )
        return max(violations, key=lambda violation: violation.bytes, default=None)
