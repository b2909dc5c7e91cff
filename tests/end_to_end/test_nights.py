"""No outage, option or damaged file costs a published result in silence."""

import copy
import json
import re
import shutil
from pathlib import Path

import httpx
import pytest
from helpers import eventually
from scenarios import TEMPLATES, Project, files_in, report_of, script

COMMAND = "-Oz -ffunction-sections"
OPTIONS = ("--link", "sh link.sh {objects} -o {output}", "--check", "sh check.sh {output}")
LINK = 'exec clang++-22 -Wl,--gc-sections "$@"'


@pytest.fixture(scope="module")
def first_nights(tmp_path_factory):
    """Two results, of which the second has stopped gaining. The compiler runs fault.sh first."""
    folder = tmp_path_factory.mktemp("nights")
    compiler = script(folder / "clang++", f'. {folder}/project/fault.sh\nexec clang++-22 "$@"')
    project = Project(folder, f"{compiler} {COMMAND}", TEMPLATES)
    for name, text in (("fault.sh", ""), ("link.sh", LINK), ("check.sh", '"$1"')):
        (project.folder / name).write_text(text)
    report_of(project.night(*OPTIONS))
    project.size = report_of(project.night(*OPTIONS, "--rounds", "40"))["optimized_bytes"]
    assert (project.workspace / "published" / "current").readlink().name == "000002"
    shutil.copytree(folder, saved := folder.with_name(f"{folder.name}-copy"), symlinks=True)
    return project, saved


@pytest.fixture
def project(first_nights):
    """Put back in the same place, since a compile's path is part of what it is."""
    project, saved = first_nights
    shutil.rmtree(project.folder.parent)
    shutil.copytree(saved, project.folder.parent, symlinks=True)
    return copy.copy(project)


def nth_call(project, counter):
    """Shell code that gives the number of times that it has run."""
    return f"$(echo >> {project.folder}/{counter}; wc -l < {project.folder}/{counter})"


def assert_nothing_lost(project, before):
    assert project.build() <= project.size
    assert (project.workspace / "best.json").read_bytes() == before[Path("best.json")] or project.build() < project.size


def events(project):
    wanted = {"resource": {"id": [f"trimtab.workspace.{project.workspace}"]}}
    found = httpx.post(f"{project.server['PREFECT_API_URL']}/events/filter", json={"filter": wanted}).json()["events"]
    return [event["event"] for event in found]


def last_run(project):
    found = httpx.post(f"{project.server['PREFECT_API_URL']}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()
    return next(one for one in found if one["parameters"].get("workspace") == str(project.workspace))


def test_link_that_fails_once_takes_nothing_away(project):
    before = files_in(project.workspace)
    (project.folder / "link.sh").write_text(f"[ {nth_call(project, 'links')} != 2 ] || exit 1\n{LINK}")
    report = report_of(project.night(*OPTIONS))
    assert_nothing_lost(project, before)
    assert (report["notes"], report["outcome"]) == ([], "published" if report["published"] else "kept")


def test_check_that_goes_down_fails_the_run_and_the_result_stays(project, server):
    project.server = server
    before = files_in(project.workspace)
    (project.folder / "check.sh").write_text(f"[ {nth_call(project, 'checks')} = 1 ] || ! echo the test server is down")
    done = project.night(*OPTIONS)
    assert (done.returncode, "the test server is down" in done.stderr) == (2, True)
    assert last_run(project)["state"]["type"] == "FAILED"
    assert_nothing_lost(project, before)


def test_the_published_result_outlives_one_failure_of_a_changed_check(project):
    (project.folder / "check.sh").write_text(f"[ {nth_call(project, 'checks')} != 2 ]")
    report = report_of(project.night(*OPTIONS[:-1], "sh check.sh {output} # version 2"))
    assert ["only at times" in note for note in report["notes"]] == [True]
    assert project.build() <= project.size


def test_withdrawal_is_said_and_can_be_undone(project, server):
    project.server = server
    best, plain = (project.workspace / "best.json").read_bytes(), project.build(plainly=True)
    (project.folder / "check.sh").write_text('cmp "$1" program')
    done = project.night(*OPTIONS)
    report = report_of(done, status=1)
    assert (report["outcome"], "Result 2 is withdrawn" in done.stderr) == ("withdrawn", True)
    state = last_run(project)["state"]
    assert (state["type"], "withdrawn" in state["message"]) == ("FAILED", True)
    assert project.build() == plain
    (backup,) = project.workspace.glob("given-up/*/best.json")
    assert json.loads(backup.read_text()).keys() == json.loads(best).keys()
    assert project.trimtab("rollback").returncode == 0
    assert project.build() == project.size
    assert eventually(lambda: "trimtab.withdrawn" in events(project))


def test_two_selections_both_stay_published(tmp_path):
    project = Project(tmp_path, f"clang++-22 {COMMAND}", (*TEMPLATES, "tool.cc"))
    tool = '#include "common.h"\nlong a(int);\nint main(int n, char **) { return a(n) + work<long, 2>(n) < 0; }'
    (project.folder / "tool.cc").write_text(tool)
    link, sizes = ("--link", "clang++-22 {objects} -Wl,--gc-sections -o {output}"), {}
    for sources in (TEMPLATES, ("a.cc", "tool.cc"), TEMPLATES):
        report = report_of(project.night(*link, *(f"--objects={name}" for name in sources)))
        assert report["optimized_bytes"] < report["baseline_bytes"]
        sizes[sources] = report["optimized_bytes"]
        assert {own: project.build(*own) for own in sizes} == sizes
    assert {key.partition("@")[0] for key in json.loads((project.workspace / "best.json").read_text())} == {
        *TEMPLATES,
        "tool.cc",
    }


def test_run_that_drops_earlier_work_says_so(project):
    project.describe(" ".join(project.commands["a.cc"][:3]), ["a.cc", "new.cc"])
    (project.folder / "new.cc").write_text((project.folder / "b.cc").read_text().replace(", 3>", ", 11>"))
    notes = " ".join(report_of(project.night("--allow", "unchecked"))["notes"])
    assert "The advice for 3 module(s)" in notes
    assert "only estimated takes the place of a linked one" in notes


def test_compile_of_published_flags_that_times_out_once_takes_nothing_away(tmp_path):
    hangs_once = (
        f'case "$*" in *-Oz*.c\\ *|*.c\\ *-Oz*) [ -e {tmp_path}/armed ] && rm {tmp_path}/armed && sleep 60;; esac'
    )
    compiler = script(tmp_path / "gcc", f'{hangs_once.replace(".c", "calls.c")}\nexec gcc "$@"')
    project = Project(tmp_path, f"{compiler} -Os", ["tail_calls.c"])
    options = "--link", "gcc {objects} -o {output}", "--compile-time-limit", "5"
    first = report_of(project.trimtab("flags", *options, "-n", "30"))
    assert "-Oz" in first["flags"]
    (tmp_path / "armed").touch()
    second = report_of(project.trimtab("flags", *options, "-n", "1", "--search", "action-climb"))
    assert not (tmp_path / "armed").exists()
    assert (second["flags"], project.build(link="gcc")) == (first["flags"], first["optimized_bytes"])


@pytest.mark.long
def test_module_that_is_too_slow_is_skipped_linked_and_reported(tmp_path):
    compiler = script(
        tmp_path / "clang++", 'case "$*" in *-frandom-seed=slow*" -c "*) sleep 6;; esac\nexec clang++-22 "$@"'
    )
    project = Project(tmp_path, f"{compiler} {COMMAND}", TEMPLATES)
    database = project.folder / "compile_commands.json"
    entries = json.loads(database.read_text())
    entries[1]["arguments"].insert(1, "-frandom-seed=slow")
    database.write_text(json.dumps(entries))
    report = report_of(
        project.night("--link", "clang++-22 {objects} -Wl,--gc-sections -o {output}", "--compile-time-limit", "4")
    )
    assert [skipped["module"] for skipped in report["skipped"]] == ["b.cc"]
    assert project.build() == report["optimized_bytes"] < report["baseline_bytes"]


def test_run_in_which_every_new_compile_times_out_fails(project):
    (project.folder / "fault.sh").write_text(
        'case "$*" in *channel-base*" ir "*|*" ir "*channel-base*) sleep 60;; esac'
    )
    (project.workspace / "search.npz").unlink()
    done = project.night(*OPTIONS, "--compile-time-limit", "1.5", "--jobs", "8")
    assert (done.returncode, "no result after 1.5 s" in done.stderr) == (2, True)
    (project.folder / "fault.sh").write_text("")
    assert project.build() == project.size


def truncate(*paths):
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("pattern", ["compiles/*.o", "compiles/*.parquet", "corpus/modules/*.bc"])
def test_what_can_be_rebuilt_heals(project, pattern):
    truncate(*project.workspace.glob(pattern))
    (project.workspace / "search.npz").unlink()
    report = report_of(project.night(*OPTIONS))
    assert (report["skipped"], report["notes"]) == ([], [])
    assert project.build() == report["optimized_bytes"] <= project.size


def test_damaged_state_and_training_data_are_named_and_left_out(project):
    lessons = min(project.workspace.glob("lessons/round-*"))
    named = [
        lessons,
        *(project.workspace / name for name in ("best.json", "history.json", "workspace.json", "training/best.npz")),
    ]
    truncate(*named, project.workspace / "corpus/corpus.json", *project.workspace.glob("training/checkpoints/*.data*"))
    report = report_of(project.night(*OPTIONS, "--rounds", "2"))
    notes = "\n".join(report["notes"])
    assert all(str(path) in notes for path in (*named, project.workspace / "training/checkpoints"))
    assert "Training failed" not in notes
    assert project.build() == report["optimized_bytes"] <= project.size


def test_workspace_survives_a_zip_file(project, tmp_path):
    def zip_and_unzip():
        archive = shutil.make_archive(tmp_path / "artifact", "zip", project.workspace)
        shutil.rmtree(project.workspace)
        shutil.unpack_archive(archive, project.workspace)

    zip_and_unzip()
    assert project.build() == project.size
    assert project.trimtab("rollback").returncode == 0
    earlier = project.build()
    zip_and_unzip()
    assert project.build() == earlier > project.size
    assert report_of(project.night(*OPTIONS))["optimized_bytes"] <= earlier


@pytest.mark.parametrize("pattern", ["manifest.json", "trajectories/*", "policy.npz", "modules.json"])
def test_rollback_leaves_a_damaged_result(project, pattern):
    damaged = min(project.workspace.glob(f"published/000002/{pattern}"))
    truncate(damaged)
    done = project.night(*OPTIONS)
    assert (done.returncode, str(damaged) in done.stderr, "trimtab rollback" in done.stderr) == (2, True, True)
    done = project.trimtab("rollback")
    assert (done.returncode, "Result 1 is current" in done.stdout) == (0, True)
    if pattern == "manifest.json":
        truncate(project.workspace / "published/000001/manifest.json")
        assert "compiles plainly" in project.trimtab("rollback").stdout
        assert report_of(project.night(*OPTIONS))["optimized_bytes"] <= project.size


def test_bug_in_a_worker_leaves_its_traceback_in_a_log(project, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, tempfile\n"
        "def planted_bug(*_, **__): raise ZeroDivisionError('planted')\n"
        "if any(word.endswith('.worker') for word in sys.orig_argv): tempfile.TemporaryFile = planted_bug\n"
    )
    (project.workspace / "search.npz").unlink()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = project.night(*OPTIONS)
    log = re.search(r"ZeroDivisionError: planted.* (/\S+\.log)", done.stderr)
    assert done.returncode == 2
    assert "in planted_bug" in Path(log[1]).read_text()


def test_failed_check_is_quoted_by_its_failure_and_logged_whole(project):
    (project.folder / "check.sh").write_text(
        "echo '[ OK ] parses_error_documents'; echo '[FAIL] round_trip'; echo done; false"
    )
    message = project.night(*OPTIONS).stderr
    assert "([FAIL] round_trip)" in message
    assert "parses_error_documents" in Path(re.search(r"/\S+\.log", message)[0]).read_text()


def test_overflow_is_quoted_with_its_bytes(tmp_path):
    project = Project(tmp_path, "arm-none-eabi-gcc -Os", ["many_calls.c"])
    (project.folder / "small.ld").write_text(
        "MEMORY { FLASH : ORIGIN = 0, LENGTH = 16 }\n"
        "SECTIONS { .vectors : { LONG(0) } > FLASH .text : { *(.text*) } > FLASH }"
    )
    done = project.trimtab("flags", "--link", "arm-none-eabi-gcc -nostdlib -T small.ld {objects} -o {output}")
    assert re.search(r"FLASH' overflowed by \d+ bytes", done.stderr)
