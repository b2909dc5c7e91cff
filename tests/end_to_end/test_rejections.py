"""A rejection costs only its cause, and that does not come back the next night."""

import json
import shutil

import pytest
from helpers import FLAGS, Sample, flags_in_process, in_process, link_and_check
from hypothesis import given
from hypothesis import strategies as st
from whole_builds import PRICED, SAME_OUTPUT, Whole, options_of

from trimtab.build.changes import MODULES, Change, Layer
from trimtab.pipeline.bisection import Bisection
from trimtab.runtime.files import digest
from trimtab.runtime.published import Published
from trimtab.workspace.rejections import Rejections

CHANGES = [
    *(Change(Layer.LINK_OPTION, name) for name in "abcde"),
    *(Change(Layer.CALL, str(site)) for site in range(1000)),
    *(Change(Layer.TWEAK, name) for name in "xyz"),
]


@given(st.sets(st.sampled_from(CHANGES), min_size=1, max_size=3))
def test_a_bisection_keeps_all_but_the_causes(causes):
    bisection = Bisection(causes.isdisjoint, has_time=lambda: True, tries_left=80).run(CHANGES)
    assert (set(bisection.causes), set(bisection.kept), bisection.untried) == (causes, set(CHANGES) - causes, [])


def test_of_two_changes_that_fail_together_the_later_goes_and_few_tries_find_an_option():
    pair = {CHANGES[1], CHANGES[3]}
    bisection = Bisection(lambda changes: not pair.issubset(changes), lambda: True, tries_left=7).run(CHANGES)
    assert (bisection.causes, bisection.untried) == ([CHANGES[3]], [])


def test_what_there_is_no_time_to_try_is_neither_kept_nor_blamed():
    bisection = Bisection(lambda changes: CHANGES[500] not in changes, lambda: True, tries_left=3).run(CHANGES)
    assert (bisection.causes, bisection.kept[:5], CHANGES[500] in bisection.untried) == ([], CHANGES[:5], True)


def test_a_step_that_cannot_be_made_blames_nothing():
    bisection = Bisection(lambda _: None, lambda: True).run(CHANGES)
    assert (bisection.causes, bisection.kept, bisection.untried) == ([], [], CHANGES)


def rejected_in(workspace):
    return [tuple(one["change"][:2]) for one in json.loads((workspace / "rejected.json").read_text())]


def test_a_rejected_option_costs_no_other_and_is_not_tried_again(tmp_path):
    project = Whole(tmp_path, "echo >> ../builds && make -B")
    project.check = (
        f"{SAME_OUTPUT} && {{ ! readelf -p .comment program | grep -q LLD || {{ echo >> ../failed; false; }}; }}"
    )
    project.denied.add("lto")
    report = project.night()
    assert rejected_in(project.workspace) == [("link option", "lld")]
    assert ("sections" in options_of(report), "lld" in options_of(report)) == (True, False)
    assert report["optimized_bytes"] <= report["stock_bytes"] < report["baseline_bytes"]
    assert [json.loads(path.read_text()) for path in project.workspace.glob("given-up/*/rejected.json")] == [[]]
    project.assert_gives(report)

    (tmp_path / "failed").unlink()
    again = project.night()
    assert not (tmp_path / "failed").exists()
    assert any("the link option lld in program was rejected" in note for note in again["notes"])


@pytest.fixture(scope="module")
def tuned_by_gcc(tmp_path_factory):
    project = Whole(tmp_path_factory.mktemp("gcc"), "make -B CXX='trimtab-cc g++' FLAGS=-O2")
    project.denied = {*PRICED, "deallocation"}
    report = project.night("--problem", "flags", "--rounds", "2")
    link = project.published_links()["program"]["link_flags"]
    return (
        project,
        report,
        [flag for flag in report["flag_bytes"] if flag.startswith(("-fno-", "--param")) and flag in link],
    )


def moved(tuned_by_gcc, tmp_path):
    project = Whole(tmp_path, tuned_by_gcc[0].command)
    shutil.copytree(tuned_by_gcc[0].workspace, project.workspace, symlinks=True)
    project.denied = tuned_by_gcc[0].denied
    return project


def test_gcc_goes_on_from_the_published_result(tuned_by_gcc, tmp_path):
    project, first = moved(tuned_by_gcc, tmp_path), tuned_by_gcc[1]
    shutil.rmtree(project.workspace / "links")
    rounds = project.night("--problem", "flags")["rounds"]
    resumed = next(done["estimated_bytes"] for done in rounds if done["stage"] == "start")
    assert resumed == first["optimized_bytes"] < first["options_bytes"]


def test_one_bad_flag_of_gccs_costs_no_other(tuned_by_gcc, tmp_path):
    project, (bad, *others) = moved(tuned_by_gcc, tmp_path), tuned_by_gcc[2]
    project.check = f"""{SAME_OUTPUT} && ! grep -rqs -e '"{bad}"' "$TRIMTAB_JOURNAL/result/commands" """
    report = project.night("--problem", "flags", status=1)
    assert (report["outcome"], report["published"]) == ("withdrawn", True)
    assert rejected_in(project.workspace) == [("flag", bad)]
    flags = project.published_links()["program"]["link_flags"]
    assert (bad in flags, bool(set(others) & set(flags))) == (False, True)
    assert any(bad in path.read_text() for path in project.workspace.glob("given-up/*/links/*.json"))


def test_a_module_whose_new_inlining_was_rejected_goes_on_with_the_published(sample, tmp_path):
    workspace, options = tmp_path / "workspace", link_and_check(sample)
    first = in_process(sample, workspace, **options, rounds=2)
    Rejections(workspace, digest(*options.values()), print).add([Change(Layer.INLINING, "left/part.cc", MODULES)])
    second = in_process(sample, workspace, **options)
    assert second.rounds[0].estimated_bytes <= first.rounds[-1].estimated_bytes
    assert second.optimized_bytes <= first.optimized_bytes


def test_flags_go_on_from_the_builds_own_level_if_those_for_size_are_rejected(tmp_path):
    sample = Sample(tmp_path / "project", "g++", ["-O2", *FLAGS[1:]])
    options = link_and_check(sample)
    options["check"] += " && objdump -d --disassemble=_Z4emiti {output} | grep -q imul.*0x10624dd3"  # or it divides
    first, second = (flags_in_process(sample, tmp_path / "workspace", candidates=8, **options) for _ in range(2))
    assert ("flag", "-Os") in rejected_in(tmp_path / "workspace")
    assert second.start_size > first.start_size
    assert not {"-Os", "-Oz"} & {*second.flags}


def test_modules_keep_their_advice_through_a_night_without_a_turn_and_a_dropped_result(tmp_path, monkeypatch):
    project = Whole(tmp_path)
    project.denied = {*PRICED, "deallocation", "lto", "lld"}
    project.night("--problem", "flags")
    flags = Published.current(project.workspace).facts["flags"]
    project.night("--problem", "inlining")

    def too_short(*arguments):
        raise arguments[-1].too_short("extracting")

    project.denied.remove("lld")
    with monkeypatch.context() as patch:
        patch.setattr("trimtab.pipeline.whole_build.modules.measure_modules", too_short)
        report = project.night("--problem", "inlining", "--allow", "lld")
    assert (report["published"], report["optimized_bytes"] < report["options_bytes"]) == (True, True)
    project.assert_gives(report)
    project.night("--problem", "inlining", "--deny", "lld")
    assert Published.current(project.workspace).facts["flags"] == flags != []
