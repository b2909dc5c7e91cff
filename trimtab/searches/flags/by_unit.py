"""Let each unit depart from the winning flags, where a candidate close to them was measured to suit it better."""

from collections.abc import Mapping

from trimtab.collect.flag_journal import Flags, Outcome
from trimtab.searches.flags.space import FlagSpace, changed

_MOST_DIFFERENCES = 4
"""More would bring in flags that earn nothing."""


def own_flags(space: FlagSpace, winner: Flags, measured: Mapping[Flags, Outcome]) -> list[Flags]:
    """For each unit, in the outcomes' order. `measured` holds the winner too."""
    start, own = space.point(winner), []
    near = []
    for flags, outcome in measured.items():
        differences = {index: choice for index, choice in enumerate(space.point(flags)) if choice != start[index]}
        if len(differences) <= _MOST_DIFFERENCES and not outcome.failed:
            near.append((differences, outcome.sizes))
    for place, size in enumerate(measured[winner].sizes):
        better = [(sizes[place], differences) for differences, sizes in near if sizes[place] < size]
        point = start
        for _, differences in sorted(better, key=lambda pair: -pair[0]):  # the best has the last word
            point = changed(point, differences)
        own.append(space.flags(point))
    return own
