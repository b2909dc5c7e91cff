"""Register allocation inside an LTO link, on the real lld."""

import dataclasses
import math

import numpy as np
import pytest
from command_line import ran
from links import SOURCE, Link
from scenarios import size_of

from benchmarks.hazards.results import likeliest_options, recorded, write_result
from trimtab.build.changes import changes_in, with_only
from trimtab.build.recipe import Recipe
from trimtab.collect.trial import Detail, Proposal, State
from trimtab.objects.function_costs import FunctionCost
from trimtab.runtime import channel
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.launcher import launch
from trimtab.runtime.priorities import RULES
from trimtab.searches.passes.search import Earnings, FunctionSearch
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.passes.tweaks import tweaks_for
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space, TweakKind

PRIORITIES = tweaks_for("EM_X86_64", [TweakKind.PRIORITY], None)
LARGE = FunctionCost(20_000, 0)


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


@pytest.mark.parametrize("fault", [{"state": State.FAILED, "functions": {}}, {"functions": {"busy": LARGE}}])
def test_the_other_tweaks_go_on_alone_if_priorities_fail_or_cost_much(tmp_path, pool, fault):
    link = Link(tmp_path)
    measure = link.measuring(pool)

    def faulty(proposal):
        trials = measure(proposal)
        return [dataclasses.replace(one, **fault) if one.advice.generation.priorities else one for one in trials]

    base, found = searched(link, faulty, tweaks_for("EM_X86_64", list(TweakKind), "frame-pointer=none"))
    assert found.size < base.size
    assert not found.advice.generation.priorities


def test_a_link_with_too_many_live_ranges_loses_only_its_priorities(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(SOURCE)
    commands = [["clang-22", "-Oz", "-w", "-c", "main.c"], ["clang-22", "main.o", "-o", "program"]]
    for argv in commands:
        ran(*argv, cwd=tmp_path)
    build, printed, plain_size = recorded(commands), ran(tmp_path / "program"), size_of(tmp_path / "program")
    advice = Advice(generation=CodeGeneration(priorities={"priority=latest": ("busy",)}))
    recipe = Recipe({build.components[0]: likeliest_options(build)}, {build.programs[0]: advice})
    write_result(build, recipe, tmp_path / "result")
    monkeypatch.setenv("TRIMTAB_WORKSPACE", str(tmp_path / "result"))
    monkeypatch.setattr(channel, "MAX_DECISIONS", 30)
    assert list(map(launch, commands)) == [0, 0]
    assert "is linked without its priorities, as with it the link fails" in capfd.readouterr().err
    assert ran(tmp_path / "program") == printed
    assert size_of(tmp_path / "program") < plain_size


def test_priorities_are_rejected_all_together():
    advice = Advice(generation=CodeGeneration(priorities=dict.fromkeys(list(RULES)[:2], ("busy",))))
    (change,) = changes_in(advice)
    assert not with_only(advice, "", lambda one: one != change).generation
    assert not Space(tweaks=PRIORITIES).without([change]).tweaks


def test_a_function_tries_every_rule_and_never_has_two():
    search, tried = FunctionSearch(PRIORITIES, {"large": LARGE}, [["large"]], Earnings(), 0), []
    search.offer(np.array([[True, False, False, False, False]]), {"large": LARGE._replace(size=19_000)})
    for _ in range(12):
        tried += search.propose(1)
        search.take([(tried[-1], {"large": LARGE})])
    assert max(trial.sum() for trial in tried) == 1
    assert sum(tried)[0, 1:].all()
