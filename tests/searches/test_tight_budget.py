"""Which searches get a round when there is time for only a few links."""

import pytest
from links import Link

from trimtab.collect.budget import Budget
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.trial import LINK, State, Trial
from trimtab.pipeline.host import Host, held
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.rounds import RoundLog
from trimtab.runtime.advice import Advice
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.passes.tweaks import tweaks_for
from trimtab.searches.search import Context
from trimtab.searches.space import Space, TweakKind
from trimtab.settings.models import RunOptions

A_LINK = 1000
"""In seconds, on a clock that stands still."""


@pytest.mark.parametrize(("links", "played"), [(5, {"inlining"}), (15, {"inlining", "passes"})])
def test_no_time_is_kept_for_tweaks_that_cannot_begin(tmp_path, pool, monkeypatch, links, played):
    monkeypatch.setattr(LinkTrials, "seconds", A_LINK)
    link, budget = Link(tmp_path), Budget(links * A_LINK, clock=lambda: 0)
    link.measuring(pool)
    tweaks = tweaks_for("EM_X86_64", [TweakKind.ATTRIBUTE], "frame-pointer=none")
    context = Context(Space(tweaks=tweaks, inlined_parts=(LINK,), is_inlined_as_one=True), link.trials)
    with held(RunOptions(source=None, workspace=str(tmp_path / "workspace")), Host()) as run:
        learners, log = Learners((), LearningOptions(), run.services), RoundLog(0, run.services, budget)
        searches, nothing = [CallSearch(context), TweakSearch(context)], Trial(Advice(), State.CUT)
        loop = Loop(link.trials, searches, ("inlining", "passes"), 1, learners, log, lambda _: None, 0, 0, nothing)
        loop.play([Advice()], budget)
    assert {done.problem for done in log.rounds if done.stage == "search"} == played
