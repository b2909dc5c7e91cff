"""Why each piece is in a linked file, and what would go with it."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence

from trimtab.runtime.anatomy import pieces as kinds
from trimtab.runtime.anatomy.layout import FlashLayout
from trimtab.runtime.elf import DYNSYM

ENTRY, VECTOR, EXPORT, STARTUP = "the entry point", "a vector", "an export", "a table of constructors or destructors"
UNREFERENCED = "kept, though nothing is seen to refer to it"
_REACH_OF_AN_OFFSET = 4096
_RUN_AT_STARTUP = re.compile(r"\.((pre)?init(_array)?|fini(_array)?|[cd]tors)")


class Reasons:
    """Pieces go by their numbers."""

    def __init__(self, layout: FlashLayout, files: Sequence[str]) -> None:
        """`files` has the one that each piece is from."""
        self._layout, count = layout, len(layout.pieces)
        self._top = count
        """It stands for all that is outside the file, and refers to each root."""
        self._used: list[set[int]] = [set() for _ in range(count + 1)]
        self.users: list[set[int]] = [set() for _ in range(count)]
        for place, number in layout.references:
            if (user := layout.number_at(place)) is not None and user != number:
                self._used[user].add(number)
                self.users[number].add(user)
        self.roots: dict[int, str] = {}
        self._reached_from: dict[int, int] = {}
        self._reach(dict(reversed(list(self._true_roots()))))
        self.lie_beside = set[int]()
        """Those that the chain reaches by no reference, but by their place."""
        while self._take_in_neighbours(files):
            pass
        self._reach({number: UNREFERENCED for number in range(count) if not self.users[number]})
        for number in range(count):  # what is left refers only to each other
            self._reach({number: UNREFERENCED})
        self.bytes_with = self._bytes_with()
        """The flash of each, with that of all which is reached only through it."""

    def chain_to(self, number: int) -> list[int]:
        """The shortest, from a root."""
        chain = [number]
        while chain[-1] not in self.roots:
            chain.append(self._reached_from[chain[-1]])
        return chain[::-1]

    def _true_roots(self) -> Iterator[tuple[int, str]]:
        linked, elf = self._layout.linked, self._layout.linked.elf
        tables = (table for table in elf.sections if table.type == DYNSYM)
        exports = (symbol for table in tables for symbol in elf.symbols_in(table) if symbol.section)
        addresses = [(linked.entry, ENTRY)] if linked.entry else []
        addresses += [(handler, VECTOR) for handler in linked.vector_table.values()]
        addresses += [(linked.address_of(symbol), EXPORT) for symbol in exports]
        addresses += [
            (p.start, STARTUP) for p in self._layout.pieces if _RUN_AT_STARTUP.fullmatch(elf.names[p.section])
        ]
        numbers = ((self._layout.number_at(address), what) for address, what in addresses)
        return ((number, what) for number, what in numbers if number is not None)

    def _reach(self, roots: dict[int, str]) -> None:
        """Breadth first, from those that have not been reached."""
        waiting = deque(number for number in roots if number not in self._reached_from)
        self.roots |= {number: roots[number] for number in waiting}
        self._reached_from |= dict.fromkeys(waiting, self._top)
        self._used[self._top].update(waiting)
        self._spread(waiting)

    def _take_in_neighbours(self, files: Sequence[str]) -> bool:
        """False if there are none.

        A linker keeps or drops a section whole, and code reaches a variable by its distance from another. So what has
        no user stays for as long as its neighbour does, or for as long as those do that use its neighbour.
        """
        pieces, taken = self._layout.pieces, deque[int]()
        for numbers in (range(len(pieces)), reversed(range(len(pieces)))):
            nearest = None
            for number in numbers:
                piece = pieces[number]
                if number in self._reached_from:
                    nearest = nearest if number in self.lie_beside else number
                elif nearest is not None and not self.users[number] and pieces[nearest].section == piece.section:
                    are_data = kinds.CODE not in (piece.kind, pieces[nearest].kind)
                    is_in_reach = are_data and 0 < piece.start - pieces[nearest].start < _REACH_OF_AN_OFFSET
                    if is_in_reach or files[number] == files[nearest]:
                        self._hang_on(number, (self.users[nearest] if are_data else set()) or {nearest})
                        taken.append(number)
        has_any = bool(taken)
        self._spread(taken)
        return has_any

    def _hang_on(self, number: int, users: set[int]) -> None:
        reached = sorted(user for user in users if user in self._reached_from)
        self._reached_from[number] = reached[0] if reached else self._top
        self.lie_beside.add(number)
        self.roots |= {} if reached else {number: UNREFERENCED}
        for user in reached or [self._top]:
            self._used[user].add(number)
        self.users[number].update(reached)

    def _spread(self, waiting: deque[int]) -> None:
        while waiting:
            user = waiting.popleft()
            for number in sorted(number for number in self._used[user] if number not in self._reached_from):
                self._reached_from[number] = user
                waiting.append(number)

    def _postorder(self) -> list[int]:
        order, seen, stack = [], {self._top}, [(self._top, iter(self._used[self._top]))]
        while stack:
            following = next((number for number in stack[-1][1] if number not in seen), None)
            if following is None:
                order.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(self._used[following])))
        return order

    def _bytes_with(self) -> list[int]:
        """By each piece's dominator, which is refined until it no longer changes."""
        order = self._postorder()
        ranks = {number: rank for rank, number in enumerate(order)}
        dominators = {self._top: self._top} | dict.fromkeys(self.roots, self._top)

        def common(users: Sequence[int]) -> int:
            found = users[0]
            for other in users[1:]:
                while found != other:
                    found, other = (
                        (dominators[found], other) if ranks[found] < ranks[other] else (found, dominators[other])
                    )
            return found

        has_changed = True
        while has_changed:
            has_changed = False
            for number in (number for number in reversed(order[:-1]) if number not in self.roots):
                dominator = common([user for user in self.users[number] if user in dominators])
                has_changed |= dominators.get(number) != dominator
                dominators[number] = dominator
        sizes = [*(0 if piece.kind == kinds.PADDING else piece.flash for piece in self._layout.pieces), 0]
        for number in order[:-1]:
            sizes[dominators[number]] += sizes[number]
        return sizes
