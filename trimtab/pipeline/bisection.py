"""Find which of a rejected candidate's changes cause that, and keep all the others."""

import dataclasses
from collections.abc import Callable, Sequence

from trimtab.build.changes import Change

MOST_TRIES = 40


@dataclasses.dataclass
class Bisection:
    passes: Callable[[Sequence[Change]], bool | None]
    """Whether the program with just these changes does. None if it could not be made."""
    has_time: Callable[[], bool]
    tries_left: int = MOST_TRIES
    kept: list[Change] = dataclasses.field(default_factory=list)
    causes: list[Change] = dataclasses.field(default_factory=list)
    """Each fails on top of the changes that are kept before it."""
    untried: list[Change] = dataclasses.field(default_factory=list)

    def run(self, rejected: Sequence[Change]) -> "Bisection":
        """They are in the order of their layers."""
        self._add(rejected, is_known_to_fail=True)
        return self

    def _add(self, changes: Sequence[Change], *, is_known_to_fail: bool) -> bool:
        """Says whether all of them were kept."""
        if changes and not is_known_to_fail:
            verdict = self.passes([*self.kept, *changes]) if self.tries_left > 0 and self.has_time() else None
            if verdict is None:
                self.untried += changes
                return False
            self.tries_left -= 1
            if verdict:
                self.kept += changes
                return True
        if len(changes) <= 1:
            self.causes += changes
            return not changes
        middle = _where_to_split(changes)
        has_kept_the_first = self._add(changes[:middle], is_known_to_fail=False)
        self._add(changes[middle:], is_known_to_fail=has_kept_the_first)
        return False


def _where_to_split(changes: Sequence[Change]) -> int:
    """Between layers if there are several, since a layer with thousands of changes is no likelier to be at fault."""
    places = range(1, len(changes))
    between_layers = [place for place in places if changes[place - 1].layer != changes[place].layer]
    between_texts = [place for place in places if changes[place - 1].text != changes[place].text]
    choices = between_layers or between_texts or places
    return choices[(len(choices) - 1) // 2]
