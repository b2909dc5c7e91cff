"""Policies that have learnt nothing yet, with their quantiles fitted to some episodes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trimtab.collect.episode import Episode, shared_features
from trimtab.learning import savings
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy, untrained
from trimtab.runtime.inference.quantiles import fit_edges
from trimtab.runtime.questions import ALLOCATION
from trimtab.runtime.questions.inlining import MODULE_WIDE


def untrained_for_inlining(episodes: Sequence[Episode], seed: int) -> Policy:
    """On the features that all the episodes have."""
    features = [name for name in shared_features(episodes) if name not in MODULE_WIDE]
    chunks = (e.observations[:, [e.features.index(name) for name in features]] for e in episodes)
    return untrained(features, fit_edges(chunks, seed=seed), seed)


def untrained_model(lessons: Sequence[Episode], seed: int, encoder: Encoder | None = None) -> Policy:
    """On every feature that some lesson has.

    Many are nearly always at their least, so the quantiles are those of the other values.
    """
    features, edges = list(dict.fromkeys(name for one in lessons for name in one.features)), []
    for name in features:
        values = np.concatenate([one.column(name) if name in one.features else [0] for one in lessons])
        others = values[values > values.min()]
        edges.append(fit_edges([(others if len(others) else values)[:, None]], seed=seed))
    model = untrained(features, np.concatenate(edges), seed, len(savings.KEPT_BYTES))
    return dataclasses.replace(model, encoder=encoder)


def untrained_for_allocation(
    problem: str, episodes: Sequence[Episode], seed: int, encoder: Encoder | None = None
) -> Policy:
    layout, features = ALLOCATION[problem], episodes[0].features
    edges = fit_edges((layout.rows(features, e.observations) for e in episodes if e.features == features), seed=seed)
    return dataclasses.replace(untrained(features, edges, seed, layout.OUTPUTS), encoder=encoder)
