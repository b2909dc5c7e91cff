"""Draw candidates from a walk over flags."""

from collections.abc import Callable, Iterator

from trimtab.collect.flag_journal import Outcome
from trimtab.searches.flags.space import Point, Walk


def walked(
    walk: Walk, measure: Callable[[list[Point]], list[Outcome]], candidates: int
) -> Iterator[list[tuple[Point, Outcome]]]:
    """Each batch's points with their outcomes, up to this many candidates in all."""
    points = next(walk)
    while True:
        points = points[:candidates]
        outcomes = measure(points)
        yield list(zip(points, outcomes, strict=True))
        if (candidates := candidates - len(points)) <= 0:
            return
        points = walk.send(outcomes)
