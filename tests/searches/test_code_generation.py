"""The settings of an LTO link, on the real lld."""

import math

import pytest
from links import Link
from scenarios import CASES

from trimtab.collect.trial import Proposal
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.safeguards.changes import Condition, Permit
from trimtab.searches.flags.llvm_settings import OUTLINING, SETTINGS, space_of
from trimtab.searches.flags.settings_search import SettingsSearch
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Setting, Space


def space_for(link, unmet=(), **permissions):
    return space_of(link.unit, "EM_X86_64", Permit(unmet=unmet), **permissions)


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    return Link(tmp_path_factory.mktemp("link"))


def test_lld_takes_every_known_setting(link):
    space = space_for(link)
    assert space.known == tuple(setting for setting in SETTINGS if not setting.is_by_function)
    assert link.launched(space.flipped(Advice(), *space.known)) != link.launched(Advice())


def test_no_setting_loses_a_tail_call(tmp_path):
    link = Link(tmp_path, source=(CASES / "tail_calls.c").read_text())  # whose stack would then overflow
    space = space_for(link)
    assert len(space.listed) > 60
    for setting in (*space.known, *space.listed):
        assert link.launched(space.flipped(Advice(), setting))


def test_the_search_gains_and_takes_of_a_group_only_what_earns(link, pool):
    refused = Setting("-tail-merge-size=many")
    idle = [Setting(f"-{name}=7") for name in ("arm-max-base-updates-to-check", "riscv-min-jump-table-entries")]
    measure = link.measuring(pool)
    best = first = measure(Proposal([Advice()]))[0]
    options = [one for one in space_for(link).known if one.is_option]
    earning = next(
        one for one in options if link.launched(Advice(generation=CodeGeneration(tuple(one.words)))) < first.size
    )
    search = SettingsSearch(Context(Space(listed=(earning, refused, *idle)), link.trials))
    while search.has_ideas:
        best = drive(search.round(best, math.inf), measure)
    assert list(best.advice.generation.options) == earning.words
    assert link.launched(best.advice) == best.size < first.size


def test_another_value_takes_the_place_of_an_options_old_one(link):
    space = space_for(link)
    flipped = space.flipped(space.likely(), OUTLINING[1])
    assert [option for option in flipped.generation.options if "outliner" in option] == OUTLINING[1].words
    assert not any("outliner" in option for option in space.flipped(flipped, OUTLINING[1]).generation.options)


def test_the_outliner_stays_out_of_hardened_code_and_a_build_that_turns_it_off(link):
    for guarded in (space_for(link, unmet=[Condition.NO_HARDENED_CALLS]), space_for(link, may_outline=False)):
        assert {*space_for(link).known} - {*guarded.known} == {*OUTLINING}
        assert {*space_for(link).likely().generation.options} - {*guarded.likely().generation.options} == {
            *OUTLINING[0].words
        }


def test_thin_lto_gets_options_alone_and_the_links_own_stand(tmp_path):
    link = Link(tmp_path, "-Wl,-mllvm,-disable-lsr=0", "-Wl,-plugin-opt=-tail-merge-size=2", lto="-flto=thin")
    space = space_for(link)
    left_out = {setting.text for setting in SETTINGS if setting not in space.known}
    assert left_out == {"-disable-lsr", "-tail-merge-size=1", *(one.text for one in SETTINGS if not one.is_option)}
    assert link.launched(space.likely()) != link.launched(Advice())
