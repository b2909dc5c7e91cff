"""Make a link's inlining last, by saying how to decide the calls that later edits add.

Such a call is decided as most calls of its callee were, and otherwise by the shipped policy. Each known call for which
that would give another answer is pinned to the linker's own, so the code that the run saw is linked as it was measured.
"""

import dataclasses

import numpy as np

from trimtab.build.recorded import Shipped
from trimtab.collect.episode import Episode
from trimtab.collect.trial import LINK, Trial
from trimtab.objects.demands import Demands
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.shipped import is_of_a_learnt_kind
from trimtab.runtime.inference import LINK_POLICY, LINK_POLICY_MACHINE
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import DEFAULT

_CLEAR_MARGIN = 0.01
"""Between a policy's two scores. Below it, another processor's rounding might turn the answer."""


def with_precedents(advice: Advice, traced: Trial | None, program: Shipped, demands: Demands, machine: str) -> Advice:
    """`traced` is the last best that had the questions. A limit on the stack is held only by measuring."""
    if not (advice.sites and traced and traced.advice.sites == advice.sites) or demands.limits_stack:
        return advice
    has_policy = machine == LINK_POLICY_MACHINE and is_of_a_learnt_kind(program.link.command)
    precedents = precedents_in(traced.parts.compiles[LINK].episode, Policy.load(LINK_POLICY) if has_policy else None)
    return dataclasses.replace(advice, precedents=precedents, has_policy=has_policy)


def precedents_in(episode: Episode, policy: Policy | None) -> dict[int, int]:
    """By callee, and by call site."""
    default, is_inlined = episode.column(DEFAULT) != 0, episode.actions != 0
    is_in_doubt = is_inlined != default
    if policy:
        leave, inline = policy.scores(episode.features, episode.observations).T
        is_in_doubt |= np.where(default, inline - leave, leave - inline) < _CLEAR_MARGIN

    # Only a call that the linker would leave alone has its callee's name.
    callees, callee_of = np.unique(episode.extras["target"], return_inverse=True)
    votes = np.bincount(callee_of, np.where(is_inlined, 1, -1) * ~default)
    has_precedent = np.bincount(callee_of, is_in_doubt & ~default) > 0
    by_callee = zip(callees[has_precedent].tolist(), (votes[has_precedent] > 0).tolist(), strict=True)

    is_pinned = np.where(has_precedent[callee_of], (votes[callee_of] > 0) != default, is_in_doubt)
    by_site = zip(episode.extras["site"][is_pinned].tolist(), default[is_pinned].tolist(), strict=True)
    return {name: int(action) for name, action in (*by_callee, *by_site)}
