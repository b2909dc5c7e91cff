"""Each way in which a candidate may take more stack than the plain build does."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.objects.chains import Chain
from trimtab.objects.recursion import grown_cycles
from trimtab.objects.stack import Stack, StackEntry
from trimtab.runtime.sizes.measure import source_name


class Growth(NamedTuple):
    bytes: int
    """Beyond what is allowed. 1 if that is unknown."""
    reason: str
    functions: Sequence[str]
    is_recursion: bool = False


def bounded_growths(plain: Stack, now: Stack, allowed: int) -> Iterator[Growth]:
    for what, before, after in _bounds(plain, now):
        if (growth := after.bytes - before) > allowed:
            reason = f"{what} takes {growth:,} more bytes, and --max-stack-growth is {allowed:,}"
            yield Growth(growth - allowed, reason, after.functions)


def unbounded_growths(plain: Stack, now: Stack) -> Iterator[Growth]:
    """No number of bytes covers these."""
    if grown := sorted(_grown_turns(plain, now), key=lambda turn: -turn[0]):
        most, (function, *_) = grown[0]
        reason = f"each turn of the recursion in {function} takes {most:,} more bytes, which --allow stack lets through"
        yield Growth(
            sum(growth for growth, _ in grown), reason, [name for _, own in grown for name in own], is_recursion=True
        )
    for symbol in _newly_unsized(plain, now):
        yield Growth(1, f"the frame of {symbol} would be of unknown size, which --allow stack lets through", [symbol])


def _bounds(plain: Stack, now: Stack) -> Iterator[tuple[str, int, Chain]]:
    """Each figure's name, its bytes in the plain build, and its chain now."""
    yield "the stack", plain.with_interrupts.bytes, now.with_interrupts
    yield "the deepest chain of calls", plain.by_one_pointer.bytes, now.by_one_pointer
    for name in sorted(plain.entries.keys() & now.entries.keys()):
        for before, after in _paired(plain.entries[name], now.entries[name]):
            yield f"the stack from {name}", before.by_one_pointer.bytes, after.by_one_pointer
            yield f"the stack from {name}", _most_for_direct_calls(before, after, plain, now), after.direct


def _paired(plain: Sequence[StackEntry], now: Sequence[StackEntry]) -> Iterator[tuple[StackEntry, StackEntry]]:
    """Functions of one name are told apart by their files. Where LTO has lost those, the smallest go together."""
    unmatched, rest = sorted(plain), []
    for entry in sorted(now):
        namesakes = [before for before in unmatched if before.file == entry.file]
        if namesakes:
            unmatched.remove(namesakes[0])
            yield namesakes[0], entry
        else:
            rest.append(entry)
    for entry in rest:
        yield unmatched.pop(0) if unmatched else max(plain), entry


def _most_for_direct_calls(before: StackEntry, after: StackEntry, plain: Stack, now: Stack) -> int:
    """The deepest callback must not hide their growth. But LTO may turn a call through a pointer into one of them."""
    if before.to_pointer is None or after.to_pointer is None:
        return before.by_one_pointer.bytes
    newly_called = set(map(source_name, after.direct.functions)) - set(map(source_name, before.direct.functions))
    made_direct = (plain.pointed_to - now.pointed_to) | (plain.pointed_to & newly_called)
    behind = [entry.direct.bytes for name in made_direct for entry in plain.entries.get(name, ())]
    return max([before.direct.bytes, *(before.to_pointer + bytes_ for bytes_ in behind)])


def _grown_turns(plain: Stack, now: Stack) -> Iterator[tuple[int, Sequence[str]]]:
    yield from grown_cycles(plain.possibly_recursive_calls, now.recursive_calls)
    for name, turns in sorted(now.turns.items()):  # by their name alone, the largest of namesakes hides the others
        if len(turns) == len(plain.turns.get(name, ())) > 1:
            for before, after in zip(sorted(plain.turns[name]), sorted(turns), strict=True):
                if after.bytes > before.bytes:
                    yield after.bytes - before.bytes, after.functions


def _newly_unsized(plain: Stack, now: Stack) -> Iterator[str]:
    """A frame of unknown size may only move to a caller, by inlining."""
    gone = sorted(plain.leading_to_unsized.keys() - now.leading_to_unsized.keys())
    for symbol in (*now.unreadable_frames, *now.dynamic_frames):
        name = source_name(symbol)
        if name not in plain.leading_to_unsized and not any(name in plain.leading_to_unsized[old] for old in gone):
            yield symbol
