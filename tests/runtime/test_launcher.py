import dataclasses
import os
import shutil
import sys

import pytest
from command_line import ran, run
from helpers import FLAGS, MARK, SOURCES, WORDS, Sample, compiled, faulty_compiler, objects, publish_at_random

from trimtab.objects.linked import loadable_size
from trimtab.runtime.advisors import Greedy
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.published import CURRENT, Published

# The shipped policy has most to say about library templates.


def by_policy(sample, folder):
    return [compiled(job).object_code for job in sample.requests(folder, Greedy(PRETRAINED_POLICY))]


def test_unchanged_modules_replay_even_in_a_moved_checkout(sample, tmp_path, published):
    moved = Sample(tmp_path / "moved")
    shutil.rmtree(sample.folder)
    moved.build("trimtab-cc")
    assert objects(moved.folder) == published != by_policy(moved, tmp_path / "corpus")


def test_new_and_edited_code_gets_the_policy(sample, tmp_path, published):
    sample.write("left/part.cc", '#include "sample.h"\nint left(int x) { return once<7>(x) + once<8>(x); }')
    sample.add("new.cc", WORDS)
    sample.build("trimtab-cc")
    expected = by_policy(sample, tmp_path / "corpus")
    assert objects(sample.folder) == [expected[0], *published[1:], expected[4]]


def test_command_that_also_links_is_advised(sample):
    sample.write("words.cc", WORDS)
    for launcher, name in (([], "plain"), (["trimtab-cc"], "ours")):
        done = run(*launcher, "clang++-22", *FLAGS, "-fPIC", "-shared", "words.cc", "-o", name, cwd=sample.folder)
        assert (done.returncode, done.stderr) == (0, "")
    assert loadable_size(sample.folder / "ours") < loadable_size(sample.folder / "plain")


def test_trajectory_of_another_compiler_is_not_trusted(sample, tmp_path, published):
    query = dataclasses.replace(sample.requests(tmp_path / "corpus", None)[0].unit.query, compiler="other")
    assert Published.current(tmp_path / "workspace").advice(query).inlining.trajectories == []


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_shipped_policy_is_used_without_a_workspace(tmp_path, compiler):
    sample = Sample(tmp_path / "project", compiler)
    sample.add("words.cc", WORDS)
    (plain, printed), (size, ours) = sample.build(), sample.build("trimtab-cc")
    assert size < plain
    assert ours == printed
    assert objects(sample.folder) == by_policy(sample, tmp_path / "corpus")


@pytest.mark.parametrize(
    "line",
    [
        "clang++-22 -O2 -c",
        "clang++-22 -c",
        "clang++-22 -Oz -E",
        "clang++-22 -Oz -S",
        "clang++-22 -Oz -flto -c",
        "g++ -Os -c",
    ],
)
def test_other_commands_pass_through(sample, published, line):
    outputs = []
    for launcher in ([], ["trimtab-cc"]):
        done = run(*launcher, *line.split(), "-Iinclude", "left/part.cc", "-o", "out", cwd=sample.folder)
        outputs.append((done.returncode, (sample.folder / "out").read_bytes()))
    assert outputs[0] == outputs[1]
    loses_its_gain = line.endswith("-c") and "-O" in line  # and is no build for debugging
    assert "gains less or nothing" in done.stderr if loses_its_gain else not done.stderr


@pytest.mark.parametrize("ending", ["", "not C++"], ids=["warning", "error"])
def test_diagnostics_status_and_dependencies_are_the_compilers(sample, published, ending):
    sample.write("main.cc", f'#include "sample.h"\nint main() {{ int idle; return once<1>(2); }}\n{ending}')
    outcomes = []
    for launcher in ([], ["trimtab-cc"]):
        done = run(*launcher, "clang++-22", *FLAGS, "-Wall", "-MD", "-c", "main.cc", cwd=sample.folder)
        words = set((sample.folder / "main.d").read_text().split()) - {"#"}  # which is there if make runs the tests
        outcomes.append((done.returncode, done.stdout, done.stderr, words))
        (sample.folder / "main.d").unlink()
    stamp = f"{os.environ['TRIMTAB_WORKSPACE']}/published/current.txt"
    assert outcomes[0][:3] == outcomes[1][:3]
    assert outcomes[0][3] | (set() if ending else {"\\", stamp, f"{stamp}:"}) == outcomes[1][3]
    assert "unused variable" in outcomes[0][2]


@pytest.mark.parametrize("fault", ["no workspace", "manifest", "policy", "crash", "hang"])
def test_our_failure_warns_once_and_compiles_plainly(sample, tmp_path, published, fault):
    current, compiler = tmp_path / "workspace" / CURRENT, "clang++-22"
    if fault == "no workspace":
        shutil.rmtree(tmp_path / "workspace")
    elif fault in ("manifest", "policy"):
        (current / ("policy.npz" if fault == "policy" else "manifest.json")).write_text("damaged")
    else:
        compiler = faulty_compiler(tmp_path / "clang++", "kill -SEGV $$" if fault == "crash" else "sleep 600")
    sample.write("new.cc", '#include "sample.h"\nint added(int x) { return once<9>(x) * 3; }')
    command = [compiler, *FLAGS, MARK, "-c", "new.cc", "-o"]
    run(*command, "plain.o", cwd=sample.folder)
    done = run("trimtab-cc", *command, "ours.o", cwd=sample.folder, TRIMTAB_TIME_LIMIT=3)
    assert done.returncode == 0
    assert done.stderr.startswith("trimtab-cc: warning:")
    assert done.stderr.count("\n") == 1
    assert (sample.folder / "ours.o").read_bytes() == (sample.folder / "plain.o").read_bytes()
    assert not list(sample.folder.glob("*.tmp"))


def test_replay_imports_nothing_heavy(sample, published):
    argv = [sys.executable, "-X", "importtime", shutil.which("trimtab-cc"), *sample.entries[0]["arguments"]]
    imported = {line.split("|")[-1].strip() for line in run(*argv, cwd=sample.folder).stderr.splitlines()}
    assert "trimtab.runtime.launcher" in imported
    assert not imported & {"prefect", "tensorflow", "numpy", "pydantic"}


@pytest.mark.parametrize(
    ("line", "is_passed_on"),
    [
        ("clang-22 --version", True),
        ("gcc -Os -E emit.cc", True),
        ("gcc -O2 -c emit.cc", True),
        ("clang-22 -Oz -flto -c emit.cc", True),
        ("gcc -Os -c start.S", True),
        ("clang-22 -Os -c start.S emit.cc", False),
        ("clang-22 -Oz -flto -fno-lto -c emit.cc", False),
        ("clang-22 @options", False),
        ("ld -S emit.o", False),
    ],
)
def test_a_command_that_is_plainly_not_ours_starts_no_python(sample, tmp_path, line, is_passed_on):
    launcher = shutil.copy(shutil.which("trimtab-cc"), tmp_path)
    (tmp_path / "trimtab").write_text("#!/no/python\n")
    sample.write("start.S", "")
    status = run(launcher, *line.split(), "-Iinclude", cwd=sample.folder).returncode
    assert status == (0 if is_passed_on else 127)


def test_object_that_records_its_command_line_is_the_same_each_time(sample, published):
    sample.entries[0]["arguments"][1:1] = ["-g", "-grecord-command-line", "-frecord-command-line"]
    built = set()
    for _ in range(2):
        assert ran("trimtab-cc", *sample.entries[0]["arguments"], cwd=sample.folder) == ""
        built.add((sample.folder / "0.o").read_bytes())
    assert len(built) == 1
    assert b"interactive-channel" in built.pop()


def test_ccache_gives_hits_but_never_stale_ones(sample, tmp_path, published, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "cache"))

    def build_and_count_hits(*launcher):
        ran("ccache", "--zero-stats")
        sample.build(*launcher)
        counts = dict(line.split("\t") for line in ran("ccache", "--print-stats").splitlines())
        return int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"])

    assert build_and_count_hits("ccache") == 0
    for hits in (0, 4):
        assert build_and_count_hits("trimtab-cc", "ccache") == hits
        assert objects(sample.folder) == published
    later = list(publish_at_random(sample.database, tmp_path / "workspace", seed=9).values())
    assert build_and_count_hits("trimtab-cc", "ccache") == 0
    assert objects(sample.folder) == later != published


def test_ccache_keeps_no_object_that_missed_its_advice(sample, tmp_path, published):
    argv, options = sample.entries[0]["arguments"], {"cwd": sample.folder, "CCACHE_DIR": tmp_path / "cache"}
    assert "compiling plainly" in ran("trimtab-cc", "ccache", *argv, TRIMTAB_TIME_LIMIT=0.001, **options)
    assert objects(sample.folder) != published[:1]
    assert ran("trimtab-cc", "ccache", *argv, **options) == ""
    assert objects(sample.folder) == published[:1]


def test_several_sources_compiled_by_one_command_are_each_advised(sample, published):
    assert not ran("trimtab-cc", "clang++-22", *FLAGS, "-MD", "-c", "left/part.cc", "main.cc", cwd=sample.folder)
    assert [(sample.folder / name).read_bytes() for name in ("part.o", "main.o")] == [published[0], published[3]]
    assert (sample.folder / "main.d").read_text().startswith("main.o: main.cc")


@pytest.mark.parametrize("inputs", ["left/part.cc right/part.cc emit.cc main.cc", "left/part.cc 1.o 2.o 3.o"])
def test_command_that_compiles_and_links_gives_the_program_of_separate_ones(sample, published, inputs):
    sample.build("trimtab-cc")
    argv = "clang++-22", *FLAGS, "-Werror", *inputs.split(), "-Wl,--gc-sections", "-o"
    assert not ran("trimtab-cc", *argv, "whole", cwd=sample.folder) + ran(*argv, "plain", cwd=sample.folder)
    whole, program, plain = ((sample.folder / name).read_bytes() for name in ("whole", "program", "plain"))
    assert whole == program != plain


@pytest.mark.parametrize("rest", [["-o", "out"], ["-c"], ["-c", "-o", "out"]])
def test_several_sources_fail_as_they_do_plainly(sample, published, rest):
    for name in ("a.cc", "b.cc"):
        sample.write(name, "int broken = ;")
    argv = "clang++-22", *FLAGS, "a.cc", "main.cc", "b.cc", *rest
    ours, plain = run("trimtab-cc", *argv, cwd=sample.folder), run(*argv, cwd=sample.folder)
    assert (ours.returncode, ours.stderr) == (1, plain.stderr)
    assert not (sample.folder / "out").exists()


def test_link_that_names_side_files_is_left_whole_with_a_warning(sample, published):
    argv = "trimtab-cc", "clang++-22", *FLAGS, "-MD", *SOURCES, "-o", "app"
    assert "a command with -MD can be advised only if it has one input" in ran(*argv, cwd=sample.folder)
    assert (sample.folder / "app.d").exists()


def test_ccache_in_the_compilers_place_is_looked_through(sample, tmp_path, published):
    (tmp_path / "clang++-22").symlink_to(shutil.which("ccache"))
    sample.build("trimtab-cc", PATH=f"{tmp_path}:{os.environ['PATH']}", CCACHE_DIR=tmp_path / "cache")
    assert objects(sample.folder) == published


def test_ccache_in_front_gets_a_warning(sample, tmp_path, published):
    variables = {"CCACHE_PREFIX": "trimtab-cc", "CCACHE_DIR": tmp_path / "cache"}
    assert "stale objects" in ran("ccache", *sample.entries[0]["arguments"], cwd=sample.folder, **variables)


def test_workspace_copied_without_its_links_still_serves_and_rolls_back(sample, tmp_path, published):
    later = list(publish_at_random(sample.database, tmp_path / "workspace", seed=9).values())
    copy = shutil.copytree(tmp_path / "workspace", tmp_path / "unzipped")
    sample.build("trimtab-cc", TRIMTAB_WORKSPACE=copy)
    assert objects(sample.folder) == later
    ran("trimtab", "rollback", "--workspace", copy)
    sample.build("trimtab-cc", TRIMTAB_WORKSPACE=copy)
    assert objects(sample.folder) == published


def test_result_that_was_copied_alone_outlasts_a_run_that_fails(sample, tmp_path, published):
    copy = shutil.copytree(tmp_path / "workspace", tmp_path / "unzipped", ignore=shutil.ignore_patterns("000001"))
    assert run("trimtab", "rollback", "--workspace", copy).returncode == 2
    sample.build("trimtab-cc", TRIMTAB_WORKSPACE=copy)
    assert objects(sample.folder) == published


def test_sccache_behind_the_launcher_is_gone_around(sample, tmp_path, published):
    sample.build("trimtab-cc", "sccache", TRIMTAB_WORKSPACE=tmp_path / "workspace")
    assert objects(sample.folder) == published
