"""Cut a winner down to the flags that matter, and say what each is worth."""

from collections.abc import Callable

from trimtab.optimizers.flags.space import Flags, Outcome

Measure = Callable[[Flags], Outcome]
"""Gives a failure once there is no time left."""


def _without(flags: Flags, dropped: Flags) -> Flags:
    return tuple(flag for flag in flags if flag not in dropped)


def reduce(flags: Flags, measure: Measure, *, same_objects: bool = False) -> Flags:
    """Drop flags, by halves, for as long as the result is no larger or, if asked, no different."""
    fewer = _one_pass(flags, [flags], measure, same_objects)
    # Whether a flag matters depends on those beside it, so the ones that were kept are asked again.
    while fewer != flags and not same_objects:
        flags, fewer = fewer, _one_pass(fewer, [(flag,) for flag in fewer], measure, same_objects)
    return fewer


def _one_pass(flags: Flags, groups: list[Flags], measure: Measure, same_objects: bool) -> Flags:
    top = measure(flags)
    while groups and not top.failed:
        group = groups.pop()
        outcome = measure(_without(flags, group))
        # A group whose loss is a gain may hold a good flag beside a bad one.
        is_needless = outcome.size == top.size or (outcome.size < top.size and len(group) == 1)
        if outcome.objects == top.objects if same_objects else is_needless:
            flags, top = _without(flags, group), outcome
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return flags


def worth(flags: Flags, measure: Measure) -> dict[str, int | None]:
    """The bytes that come back if each flag alone is left out. None if that could not be measured."""
    top, found = measure(flags), dict[str, int | None]()
    for flag in flags:
        outcome = measure(_without(flags, (flag,)))
        found[flag] = None if outcome.failed or top.failed else int(outcome.size - top.size)
    return found
