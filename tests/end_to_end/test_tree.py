"""The tree is the user's: a run tries its candidates elsewhere, and leaves the next plain build right."""

import json
import signal
import subprocess

import pytest
from command_line import ran, run
from firmware import Firmware
from helpers import eventually
from scenarios import script, size_of
from whole_builds import Whole

from trimtab.build.tree_lock import folders_built_in, locked

MAIN = "int spare(int x) { return x / 7 + x % 11; }\nint main(void) { return 0; }\n"
MAKEFILE = """
CC = trimtab-cc clang-22
dist/program: program
\tmkdir -p dist && strip -o $@ program
program: main.o
\t$(CC) main.o -o $@ && nm $@ > $@.symbols
main.o: main.c
\t$(CC) -O2 -MD -c main.c
"""
IS_PLAIN = "grep -q spare program.symbols"


@pytest.fixture
def project(tmp_path):
    project = Whole(tmp_path, "echo >> ../builds && make -B", "./program")
    project.write("Makefile", MAKEFILE)
    project.write("main.c", MAIN)
    return project


def builds_of(project):
    return len((project.folder.parent / "builds").read_text())


def test_the_build_runs_at_most_five_times_and_the_next_night_measures_nothing_again(project):
    project.denied = ()
    first = project.night()
    assert (builds_of(project) <= 5, first["notes"]) == (True, [])
    (project.folder.parent / "builds").unlink()
    assert "Nothing to be done" in ran("make", "CC=clang-22", cwd=project.folder).replace(
        "is up to date", "Nothing to be done"
    )

    second = project.night("--problem", "inlining")
    assert builds_of(project) <= 3
    compiles = [
        sum(one["compiles"] for one in night["rounds"] if one["problem"] == "link-options") for night in (first, second)
    ]
    assert compiles[0] > compiles[1] == 0
    assert (second["menu"], second["stock_bytes"]) == (first["menu"], first["stock_bytes"])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_after_a_stop_make_derives_nothing_from_a_candidate(project, server, stop):
    ran("make", "CC=clang-22", cwd=project.folder)
    plain = {name: (project.folder / name).read_bytes() for name in ("program", "dist/program", "program.symbols")}
    check = f"{IS_PLAIN} || {{ touch ../waiting; sleep 600; }}"
    argv = ["trimtab", "optimize", "--build", "make -B", "--check", check, "--workspace", project.workspace]
    with subprocess.Popen(["env", *(f"{k}={v}" for k, v in server.items()), *argv], cwd=project.folder) as running:
        assert eventually((project.folder.parent / "waiting").exists, 300)
        running.send_signal(stop)
    with locked(project.folder):  # which the janitor holds until it is done
        assert (project.folder / "dist/program").read_bytes() == plain["dist/program"]
    ran("make", "CC=clang-22", cwd=project.folder)
    assert {name: (project.folder / name).read_bytes() for name in plain} == plain


def test_the_last_image_that_fitted_stays_whatever_becomes_of_a_candidate(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-gcc")
    firmware.denied.add("code-generation")
    golden = firmware.plainly()
    firmware.edit(firmware.script, "256K", str(size_of(firmware.folder / "program") - 40))
    firmware.check = "echo ran >> checks; false"
    report = firmware.night()
    assert (report["outcome"], (firmware.folder / "checks").exists()) == ("none", True)
    assert (firmware.folder / "program.bin").read_bytes() == golden
    assert not (firmware.folder / "program").exists()


def test_a_second_run_in_the_tree_is_refused_before_it_builds(project):
    with locked(project.folder):
        done = project.trimtab()
    assert (done.returncode, "Another run is building in" in done.stderr) == (2, True)
    assert not (project.folder.parent / "builds").exists()


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("make -B all", ["."]),
        ("cd a&&make -C b", ["a", "a/b"]),
        ("cmake --build 'a' --clean-first", ["a"]),
        ("make -C missing; echo '", ["."]),
    ],
)
def test_the_tree_is_where_the_command_builds(tmp_path, command, folders):
    (tmp_path / "a" / "b").mkdir(parents=True)
    assert folders_built_in(command, tmp_path) == [(tmp_path / name).resolve() for name in folders]


@pytest.mark.parametrize(
    ("edit", "named"), [(": > big.h", "big.h"), ("sed -i s/-MD/-DSMALL/ Makefile", "is built from")]
)
def test_an_edit_during_the_run_is_not_claimed_as_a_gain(project, edit, named):
    project.write("big.h", "#ifndef SMALL\nconst char big[5000] = {1};\n#endif")
    project.write("main.c", f'#include "big.h"\n{MAIN}')
    project.check = edit
    done = project.trimtab()
    assert (done.returncode, f"{named} was edited during the run" in done.stderr) == (2, True)
    assert not (project.workspace / "published/current").exists()


@pytest.mark.parametrize("compiler", ["clang-22", "gcc"])
def test_what_a_build_generates_and_deletes_is_replayed(project, compiler):
    folder = project.folder
    project.write(
        "main.c", f'#include <made.h>\n#include "stamp.h"\nconst char *where = __FILE__ __TIME__ MADE;\n{MAIN}'
    )
    steps = [
        """mkdir -p made && echo '#define MADE "made"' > made/made.h && echo "// $(date +%N)" > stamp.h""",
        f"CPATH=made trimtab-cc {compiler} -g -O2 -c '{folder}/main.c' -o '{folder}/main.o' && ar rcs libmain.a main.o",
        f"trimtab-cc {compiler} -L'{folder}' -lmain -o program && rm -r made main.o libmain.a && echo >> ../builds",
    ]
    project.command = " && ".join(steps)
    report = project.night()
    assert (report["notes"], builds_of(project) <= 5) == ([], True)
    assert report["optimized_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


def test_a_library_that_is_linked_by_a_symbolic_link_is_no_edit(project):
    project.write("part.c", "static int twice(int x) { return 2 * x; } int part(int x) { return twice(x) / 7; }")
    project.write("main.c", "int part(int); int main(void) { return part(0); }")
    library = "trimtab-cc gcc -O0 -fPIC -shared part.c -Wl,-soname,libpart.so.1 -o libpart.so.1"
    program = "mkdir -p out && trimtab-cc gcc -O2 main.c -L. -lpart -o out/program"
    project.command, project.check = (
        f"{library} && ln -sf libpart.so.1 libpart.so && {program}",
        "LD_LIBRARY_PATH=. out/program",
    )
    report = project.night()
    assert all(one["optimized_bytes"] < one["baseline_bytes"] for one in report["programs"])
    project.check = "false"
    assert "On the unchanged build" in project.trimtab().stderr


def test_a_build_that_cannot_be_replayed_says_why_and_is_run_instead(project):
    script(project.folder / "gcc", 'exec gcc -DSECRET="\\"$UNRECORDED\\"" "$@"')
    project.write("main.c", f"const char *secret = SECRET;\n{MAIN}")
    project.command = "echo >> ../builds && UNRECORDED=something make -B CC='trimtab-cc ./gcc'"
    report = project.night()
    assert any("main.c comes out differently" in note for note in report["notes"])
    assert builds_of(project) > 5
    assert run("sh", "-c", IS_PLAIN, cwd=project.folder).returncode == 0
    assert report["optimized_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


def test_a_makefile_that_rewrites_its_dependency_files_keeps_working(project):
    rewriting = "sed -e 's/^main.o://' -e 's/\\\\$$//' -e 's/$$/ :/' main.d | cat main.d - > main.deps"
    project.write("Makefile", f"{MAKEFILE}\t{rewriting}\n-include main.deps\n")
    project.night()
    project.build()
    assert "published" in (project.folder / "main.deps").read_text()
    assert "up to date" in ran("make", cwd=project.folder)


def test_a_budget_that_cannot_hold_the_builds_is_refused_with_one_that_can(project, server):
    project.command, project.server = f"sleep 8 && {project.command}", server
    project.check = "sleep 8"
    done = project.trimtab("--budget", "30s")
    assert (done.returncode, "ive --budget" in done.stderr or "ive a --budget" in done.stderr) == (2, True)
    assert builds_of(project) <= 1


def test_files_that_are_not_ours_stay_in_a_workspace_and_in_a_bundle(project):
    command, notes, bundle = project.command, project.workspace / "NOTES.txt", project.folder / "bundle"
    project.command = f"echo mine > '{notes}'; false"
    assert project.trimtab().returncode == 2
    project.command = command
    project.night()
    assert notes.read_text() == "mine\n"

    export = "trimtab", "export", "--workspace", project.workspace, "--out", bundle
    ran(*export)
    mine = [bundle / "flags.cmake", bundle / "commands" / "mine.json"]
    for path in mine:
        path.write_text("mine")
    ran(*export)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"plain_flags": None}))
    (bundle / "flags.mk").write_text("mine")
    assert ("is not one that trimtab wrote" in run(*export).stderr, (bundle / "flags.mk").read_text()) == (True, "mine")
