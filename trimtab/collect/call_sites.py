"""Inlining decisions by call site, which keep their meaning when other advice changes the questions."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from trimtab.collect.compiled import Compiled
from trimtab.runtime.questions.inlining import DEFAULT


def decisions_by_site(compiled: Compiled, everywhere: Mapping[int, int] = MappingProxyType({})) -> dict[int, int]:
    """The trajectory by site. A site that it lacks does as all its like did, if they agree."""
    extras, actions = compiled.episode.extras, compiled.episode.actions
    likes = np.where(compiled.episode.column(DEFAULT), extras["kind"], extras["target"])
    inlined, left = (set(likes[actions == action].tolist()) for action in (1, 0))
    settled = dict.fromkeys(inlined - left, 1) | dict.fromkeys(left - inlined, 0)
    for site, action in zip(extras["site"].tolist(), actions.tolist(), strict=True):
        settled[site] = everywhere.get(site, action)
    return settled
