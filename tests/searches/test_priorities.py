"""Register allocation inside an LTO link, on the real lld."""

import math

import numpy as np
import pytest
from links import Link

from trimtab.collect.trial import Detail, Proposal, State, Trial
from trimtab.objects.function_costs import FunctionCost
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.priorities import RULES
from trimtab.searches.passes.search import Earnings, FunctionSearch
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.passes.tweaks import tweaks_for
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space, TweakKind

PRIORITIES = tweaks_for("EM_X86_64", [TweakKind.PRIORITY], None)


def searched(link, measure, tweaks):
    search, (base,) = TweakSearch(Context(Space(tweaks=tweaks), link.trials)), measure(Proposal([Advice()]))
    drive(search.round(base, math.inf), measure)
    return base, drive(search.finish(base), measure)


def test_a_rule_changes_only_its_own_function(tmp_path, pool):
    advice = [Advice(generation=CodeGeneration(priorities={rule: ("busy",)})) for rule in RULES]
    trials = Link(tmp_path).measuring(pool)(Proposal(advice, Detail.FUNCTIONS))
    assert {name for name in trials[0].functions if len({one.functions[name] for one in trials}) > 1} == {"busy"}
    assert {tweak.text for tweak in PRIORITIES} == RULES.keys()


@pytest.mark.parametrize(("flags", "link_flags"), [(["-g"], []), ([], ["-Wl,--lto-partitions=2"])])
def test_priorities_gain_as_much_with_debug_information_or_partitions(tmp_path, pool, flags, link_flags):
    link = Link(tmp_path)
    base, found = searched(link, link.measuring(pool), PRIORITIES)
    other = Link(tmp_path, *link_flags, flags=["-fno-omit-frame-pointer", *flags])
    assert other.launched(found.advice) == found.size < base.size


def test_the_other_tweaks_go_on_if_no_link_with_priorities_succeeds(tmp_path, pool):
    link = Link(tmp_path)
    measure = link.measuring(pool)

    def failing(proposal):
        fails = any(one.generation.priorities for one in proposal.advice)
        return [Trial(one, State.FAILED) for one in proposal.advice] if fails else measure(proposal)

    base, found = searched(link, failing, tweaks_for("EM_X86_64", list(TweakKind), "frame-pointer=none"))
    assert found.size < base.size


def test_a_rule_that_is_tried_takes_the_place_of_the_one_that_a_function_has():
    search = FunctionSearch(PRIORITIES[-2:], {"large": FunctionCost(2000, 0)}, [["large"]], Earnings(), 0)
    search.offer(np.array([[False, True]]), {"large": FunctionCost(1900, 0)})
    for _ in range(4):
        (trial,) = search.propose(1)
        assert trial.sum() <= 1
        search.take([(trial, {"large": FunctionCost(1950, 0)})])
