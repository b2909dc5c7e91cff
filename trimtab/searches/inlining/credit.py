"""A reward for each decision of a sampled episode. One for the whole unit would be mostly other decisions' noise."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from trimtab.collect.compiled import Compiled
from trimtab.collect.episode import STEP_REWARD, Episode
from trimtab.collect.program import Program
from trimtab.objects.cost import Image
from trimtab.searches.inlining.attribution import attribute
from trimtab.searches.inlining.moves import reaches

_FULL_REWARD_BYTES = 50
"""Rewards level off from about here, so that one huge effect does not drown the rest."""


@dataclasses.dataclass(eq=False)
class _Departure:
    """The calls to one function at which the samples took the same action, and the reference the other."""

    steps: list[tuple[str, int]] = dataclasses.field(default_factory=list)
    """Unit and step."""
    atoms: frozenset[str] = frozenset()


def rewarded_by_decision(samples: Mapping[str, Compiled], reference: Program) -> dict[str, Episode]:
    """A departure from the reference gets the bytes that it saved, and every other decision 0. Both are traced."""
    before, after = reference.image, reference.with_compiles(samples).image
    departures = defaultdict[tuple[str, int], _Departure](_Departure)
    for name, sample in samples.items():
        for step, atoms in _departing_steps(sample, after, reference[name], before):
            departure = departures[sample.episode.extras["callee"][step], sample.episode.actions[step]]
            departure.steps.append((name, step))
            departure.atoms |= atoms

    rewards = {name: np.zeros(len(sample.episode), np.float32) for name, sample in samples.items()}
    for departure, saved in attribute(list(departures.values()), before, after).items():
        for name, step in departure.steps:
            rewards[name][step] = math.tanh(saved / len(departure.steps) / _FULL_REWARD_BYTES)
    return {
        name: dataclasses.replace(episode, extras={"logits": episode.extras["logits"], STEP_REWARD: rewards[name]})
        for name, sample in samples.items()
        if len(episode := sample.episode)
    }


def _departing_steps(
    sample: Compiled, after: Image, reference: Compiled, before: Image
) -> Iterator[tuple[int, frozenset[str]]]:
    """Each with the atoms that it bears on. Where the reference has no such call, the likelier action stands in."""
    episode, usual = sample.episode, reference.episode
    if not len(episode):
        return
    usual_action = dict(zip(usual.extras.get("site", ()), usual.actions, strict=False))
    both_reaches = reaches(sample, after), reaches(reference, before)
    columns = (episode.extras[key] for key in ("site", "caller", "callee", "logits"))
    for step, (site, caller, callee, logits) in enumerate(zip(*columns, strict=True)):
        if episode.actions[step] != usual_action.get(site, logits.argmax()):
            atoms = {atom for reach in both_reaches if caller in reach for atom in reach[caller].atoms}
            body = sample.graph.function(callee) or reference.graph.function(callee)
            comes_or_goes = {body.name} if body and (body.name in before.live) != (body.name in after.live) else set()
            if atoms:  # else the link drops this code
                yield step, frozenset(atoms | comes_or_goes)
