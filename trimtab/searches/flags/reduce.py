"""Cut a winner down to the flags that matter, and say what each is worth."""

import math

from trimtab.collect.flag_journal import Flags, Outcome
from trimtab.collect.trial import Detail, Proposal
from trimtab.runtime.advice import Advice
from trimtab.searches.search import Asking


def outcome_of(flags: Flags) -> Asking[Outcome]:
    """A failure once there is no time left."""
    (trial,) = yield Proposal([Advice(flags)], Detail.OUTCOME)
    return trial.outcome or Outcome(math.inf)


def _without(flags: Flags, dropped: Flags) -> Flags:
    return tuple(flag for flag in flags if flag not in dropped)


def reduce(flags: Flags) -> Asking[Flags]:
    """Drop flags, by halves, for as long as the result is no larger."""
    fewer = yield from _one_pass(flags, [flags])
    # Whether a flag matters depends on those beside it, so the ones that were kept are asked again.
    while fewer != flags:
        flags = fewer
        fewer = yield from _one_pass(flags, [(flag,) for flag in flags])
    return fewer


def _one_pass(flags: Flags, groups: list[Flags]) -> Asking[Flags]:
    top = yield from outcome_of(flags)
    while groups and not top.failed:
        group = groups.pop()
        outcome = yield from outcome_of(_without(flags, group))
        # A group whose loss is a gain may hold a good flag beside a bad one.
        if outcome.size == top.size or (outcome.size < top.size and len(group) == 1):
            flags, top = _without(flags, group), outcome
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return flags


def worth(flags: Flags) -> Asking[dict[str, int | None]]:
    """The bytes that come back if each flag alone is left out. None if that could not be measured."""
    top, found = (yield from outcome_of(flags)), dict[str, int | None]()
    for flag in flags:
        outcome = yield from outcome_of(_without(flags, (flag,)))
        found[flag] = None if outcome.failed or top.failed else int(outcome.size - top.size)
    return found
