"""What was checked is what is published."""

import itertools
import json

import pytest
from firmware import Firmware
from helpers import Sample, in_process, link_and_check
from scenarios import size_of
from whole_builds import Whole

from trimtab.build.link import Rejected
from trimtab.collect.evidence import Checks
from trimtab.collect.progress import Progress
from trimtab.errors import TimedOut, UserError
from trimtab.runtime.process import run

BUILD = "trimtab-cc clang-22 -O2 -c main.c && trimtab-cc clang-22 main.o -o program"
MAIN = """
int main(void) {
#ifdef __OPTIMIZE_SIZE__
    return 1;
#endif
}
int spare(int x) { return x / 7 + x % 11; }
"""


@pytest.fixture
def project(tmp_path):
    """Its program exits with 1 if it is compiled for size."""
    project = Whole(tmp_path, BUILD, "true")
    project.write("main.c", MAIN)
    return project


def current_of(workspace):
    return json.loads((workspace / "published/current/manifest.json").read_text())


@pytest.mark.parametrize(
    "check",
    [
        f"{BUILD.replace('trimtab-cc ', '')} && ./program",
        "strip program",
        f"{BUILD.replace('-O2', '-O2 -Dspare=other')}",
    ],
)
def test_a_check_that_changes_the_program_is_refused_with_the_fix(project, check):
    project.check = check
    done = project.trimtab()
    assert (done.returncode, "give it the launcher" in done.stderr) == (2, True)
    assert not (project.workspace / "published/current").exists()


def test_a_check_may_build_again_through_the_launcher(project):
    project.write("main.c", "__attribute__((used)) const char built[] = STAMP;" + MAIN)
    project.command = BUILD.replace("-O2", """-O2 -DSTAMP='"'$(date +%N)'"'""")
    project.check = f"{project.command} && ./program"
    report = project.night()
    assert report["optimized_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


def test_a_candidate_that_fails_every_other_check_is_not_published(project):
    project.check = "./program || if [ -e skip ]; then rm skip; else touch skip; false; fi"
    report = project.night()
    assert any("only at times" in note for note in report["notes"])
    project.check = "./program"
    project.assert_gives(report)


def answering(*answers):
    """A check that passes or fails in this order, over and over."""
    endless = itertools.cycle(answers)

    def check():
        if not next(endless):
            raise Rejected("it failed")

    return check


def test_a_program_that_passed_by_luck_must_pass_again_once_the_check_is_seen_to_vary():
    checks, lucky = Checks(answering(True), Progress()), answering(True, False)
    checks.clear("first", lucky)
    for name, check in (("second", answering(False, True)), ("first", lucky)):
        with pytest.raises(Rejected):
            checks.clear(name, check)


def test_the_published_result_is_forgiven_one_failure_but_not_every_other():
    Checks(answering(True), Progress()).clear("result", answering(False, *[True] * 9), is_published=True)
    with pytest.raises(Rejected):
        Checks(answering(True), Progress()).clear("result", answering(False, True), is_published=True)
    with pytest.raises(UserError, match="Nothing is held against"):
        Checks(answering(True, False), Progress()).clear("result", answering(False, True), is_published=True)


def test_an_unchecked_result_takes_the_place_of_a_checked_one_only_if_allowed(project):
    project.denied.add("level")
    checked = project.night()
    project.check, project.denied = None, project.denied - {"level"}
    better = "--allow", "level", "--allow", "lto", "--allow", "sections", "--allow", "pie"
    project.denied.remove("pie")
    held = project.night(*better)
    assert (held["outcome"], held["optimized_bytes"]) == ("kept", checked["optimized_bytes"])
    assert any("--allow unchecked" in note for note in held["notes"])
    assert "Give --check too" in project.trimtab("--keep", "main.c").stderr
    assert current_of(project.workspace)["checked"]
    assert project.night(*better, "--allow", "unchecked")["optimized_bytes"] < checked["optimized_bytes"]


def test_the_same_holds_for_a_source(tmp_path):
    sample, workspace = Sample(tmp_path / "project"), tmp_path / "workspace"
    options = link_and_check(sample)
    in_process(sample, workspace, **options)
    before = current_of(workspace)
    sample.add("more.cc", '#include "sample.h"\nint more(int x) { return once<8>(x) + once<9>(x); }')
    assert in_process(sample, workspace, link=options["link"]).outcome == "kept"
    assert current_of(workspace) == before
    with pytest.raises(UserError, match="changes or deletes"):
        in_process(sample, workspace, link=options["link"], check="strip {output}")


def test_a_board_is_left_with_the_plain_image_or_the_published_one(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-clang")
    firmware.denied.add("code-generation")
    plain_size = len(firmware.plainly())
    firmware.check = f"cp program board && [ $(wc -c < program) = {plain_size} ]"
    report = firmware.night()
    assert any("Rejected" in note for note in report["notes"])
    assert size_of(firmware.folder / "board") in (report["baseline_bytes"], report["optimized_bytes"])


def test_a_command_that_runs_out_of_time_may_first_end_by_itself(tmp_path):
    flashing = "sh -c 'trap \"sleep 0.3; touch finished; exit\" TERM; touch started; sleep 60 & wait'; true"
    with pytest.raises(TimedOut):
        run(["sh", "-c", flashing], 1, tmp_path, grace_seconds=5)
    assert (tmp_path / "finished").exists() == (tmp_path / "started").exists() is True
