"""All that is asked of a smaller version of a linked file, by comparison with the plain one."""

import dataclasses
import functools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from trimtab.objects.call_graph import CallGraph, read_call_graph
from trimtab.objects.image_guarantees import ImageGuarantees, Loss
from trimtab.objects.linked_file import LinkedFile
from trimtab.objects.stack import Chain, Stack, most_grown, read_stack
from trimtab.runtime.safeguards.programs import ProgramGuarantees
from trimtab.runtime.sizes.measure import ram_of

RAM, STACK = "ram", "stack"
"""The groups by which --allow lifts the two limits."""
_TURNS = 8
"""How deep a recursion is taken to go, when two builds are compared."""
_LARGE_FRAME = 256
"""Inlining moves bytes between the frames of a cycle. So many more make its short turns much dearer."""


class Excess(NamedTuple):
    group: str
    bytes: int
    reason: str
    functions: Collection[str] = ()
    """Those that may be to blame."""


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

    program: ProgramGuarantees
    keeps_exports: bool
    image: ImageGuarantees | None
    plain_stack: Stack | None
    most_ram: int | None
    most_stack_growth: int | None

    @property
    def limits_stack(self) -> bool:
        return self.plain_stack is not None and self.most_stack_growth is not None

    def examine(self, content: bytes) -> Examined:
        return Examined(content, self.plain_stack)

    def loss_in(self, candidate: Examined) -> Loss | None:
        """What no option lets go."""
        if reason := self.program.breach_by(candidate.content, keeps_exports=self.keeps_exports):
            return Loss(reason)
        return self.image.loss_in(candidate.linked, candidate.graph) if self.image else None

    def excess_in(self, candidate: Examined) -> Excess | None:
        if self.most_ram is not None and (growth := ram_of(candidate.linked.elf) - self.most_ram) > 0:
            return Excess(RAM, growth, f"it takes {growth:,} more bytes of RAM, which --allow ram lets through")
        return max(self._stack_excesses(candidate), key=lambda excess: excess.bytes, default=None)

    def _stack_excesses(self, candidate: Examined) -> Iterator[Excess]:
        plain, allowed = self.plain_stack, self.most_stack_growth
        if plain is None or allowed is None or (now := candidate.stack) is None:
            return
        for what, before, after in _compared(plain, now):
            if (growth := after.bytes - before) > allowed:
                reason = f"{what} takes {growth:,} more bytes, and --max-stack-growth is {allowed:,}"
                yield Excess(STACK, growth - allowed, reason, after.functions)
        if name := most_grown(plain.recursive_frames, now.recursive_frames):
            growth = now.recursive_frames[name] - plain.recursive_frames[name]
            if growth > max(allowed, _LARGE_FRAME):
                reason = f"the recursive {name} takes {growth:,} more bytes, and --max-stack-growth is {allowed:,}"
                yield Excess(STACK, growth - allowed, reason, [name])


def _compared(plain: Stack, now: Stack) -> Iterator[tuple[str, int, Chain]]:
    """Each figure's name, its bytes in the plain build, and its chain now."""
    yield "the stack", plain.deepest.bytes, now.deepest
    yield "the deepest chain of calls", plain.by_one_pointer.bytes, now.by_one_pointer
    if plain.recursion.functions:
        yield f"a recursion of {_TURNS} turns", _recursing(plain).bytes, _recursing(now)
    else:  # LTO may make a direct cycle of one that went through a pointer
        yield "each turn of a recursion", plain.deepest.bytes, now.recursion


def _recursing(stack: Stack) -> Chain:
    more_turns = Chain((_TURNS - 1) * stack.recursion.bytes, stack.recursion.functions)
    return stack.by_one_pointer.then(more_turns)
