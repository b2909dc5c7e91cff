"""What the launcher says of its work: its log, a strict build, and the entry in a dependency file."""

import json
import os
import shutil

import pytest
from command_line import ran, run
from helpers import FLAGS, MARK, faulty_compiler, objects, publish_at_random

from trimtab.workspace.current import withdraw


def entries(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_the_log_has_a_line_for_each_command_and_stats_sums_them(sample, tmp_path, published):
    log = tmp_path / "log"
    sample.write("left/part.cc", '#include "sample.h"\nint left(int x) { return shared(x) + once<7>(x); }')
    sample.build("trimtab-cc", TRIMTAB_LOG=log, TRIMTAB_STRICT=1)
    for line in ("clang-22 --version", "clang++-22 -O2 -Iinclude -c main.cc"):
        ran("trimtab-cc", *line.split(), cwd=sample.folder, TRIMTAB_LOG=log)
    assert [(one["output"], one["outcome"], one["missed"]) for one in entries(log)] == [
        ("0.o", "policy", False),
        *((f"{number}.o", "replayed", False) for number in (1, 2, 3)),
        (None, "plain", False),
        ("main.o", "plain", True),
    ]
    with log.open("a") as file:
        file.write('{"cut sho')
    stats = ran("trimtab-cc", "--stats", TRIMTAB_LOG=log)
    counts = dict(line.split()[:2] for line in stats.splitlines())
    assert [counts[name] for name in ("commands", "replayed", "policy", "plain", "missed")] == list("63121")
    assert "1  the result was made at -Oz, and the command has -O2" in stats
    assert "1 line(s) could not be read." in stats


def test_ccache_and_a_command_of_several_sources_get_one_line_each(sample, tmp_path, published):
    options = {"cwd": sample.folder, "TRIMTAB_LOG": tmp_path / "log", "CCACHE_DIR": tmp_path / "cache"}
    ran("trimtab-cc", "ccache", *sample.entries[0]["arguments"], **options)
    ran("trimtab-cc", "clang++-22", *FLAGS, "-c", "left/part.cc", "main.cc", **options)
    assert [one["outcome"] for one in entries(tmp_path / "log")] == ["replayed"] * 2


def test_a_log_that_cannot_be_used_is_named(sample, tmp_path, published):
    argv, missing = sample.entries[0]["arguments"], tmp_path / "no" / "log"
    assert "cannot write to the log" in ran("trimtab-cc", *argv, cwd=sample.folder, TRIMTAB_LOG=missing)
    assert objects(sample.folder) == published[:1]
    for given, cause in (([missing], "cannot read"), ([], "name the log"), ([sample.folder / "0.o"], "is not a log")):
        done = run("trimtab-cc", "--stats", *given)
        assert (done.returncode, cause in done.stderr, done.stderr.count("\n")) == (2, True, 1)


@pytest.mark.parametrize(
    ("compiler", "flag", "workspace", "cause"),
    [
        ("clang++-19", "-Oz", "workspace", "another compiler"),
        ("g++", "-Os", "workspace", "another compiler"),
        ("clang++-22", "-Os", "workspace", "made at -Oz, and the command has -Os"),
        ("clang++-22", "-O0", "workspace", "made at -Oz, and the command has -O0"),
        ("clang++-22", "-flto", "workspace", "made without -flto"),
        ("clang++-22", "-Oz", "mistyped", "not a workspace or a bundle"),
        ("clang++-22", "-Oz", None, "TRIMTAB_WORKSPACE is not set"),
        ("clang++-22", "-Oz", "withdrawn", "has published nothing"),
        ("faulty", MARK, "workspace", "status 70 when advised"),
    ],
)
def test_a_strict_build_fails_and_leaves_no_object(sample, tmp_path, published, compiler, flag, workspace, cause):
    withdraw(shutil.copytree(tmp_path / "workspace", tmp_path / "withdrawn", symlinks=True))
    compiler = faulty_compiler(tmp_path / "clang++", "exit 70") if compiler == "faulty" else compiler
    argv = "trimtab-cc", compiler, *FLAGS, flag, "-c", "main.cc"
    options = {"cwd": sample.folder, "TRIMTAB_WORKSPACE": tmp_path / workspace if workspace else ""}
    done = run(*argv, **options, TRIMTAB_STRICT=1)
    assert (done.returncode, done.stderr.count("\n"), objects(sample.folder)) == (2, 1, [])
    assert cause in done.stderr
    ran("trimtab-cc", compiler, "--version", **options, TRIMTAB_STRICT=1)
    ran(*argv, **options, TRIMTAB_STRICT=0)


def test_a_strict_build_fails_when_the_advice_does(sample, published):
    argv, options = sample.entries[0]["arguments"], {"cwd": sample.folder, "TRIMTAB_STRICT": 1}
    done = run("trimtab-cc", *argv, **options, TRIMTAB_TIME_LIMIT=0.001)
    assert (done.returncode, "no result after" in done.stderr) == (2, True)


MAKEFILE = """
all: left.o main.o
left.o: left/part.cc
\t$(LAUNCHER) clang++-22 {flags} -MMD -MP -c $< -o $@
main.o: main.cc
\t$(LAUNCHER) clang++-22 {flags} -Wp,-MD,main.d -c $< -o $@
-include *.d
"""
NINJA = """
rule cxx
  command = $$LAUNCHER clang++-22 {flags} -MD -MF $out.deps -c $in -o $out
  depfile = $out.deps
  deps = gcc
build left.o: cxx left/part.cc
build main.o: cxx main.cc
"""


@pytest.mark.parametrize("tool", ["make", "ninja"])
@pytest.mark.parametrize("is_bundled", [False, True])
def test_a_new_result_rebuilds_and_nothing_else_does(sample, tmp_path, tool, is_bundled):
    workspace, bundle, log = tmp_path / "work #space$", tmp_path / "bundle", tmp_path / "log"
    sample.write("Makefile", MAKEFILE.format(flags=" ".join(FLAGS)))
    sample.write("build.ninja", NINJA.format(flags=" ".join(FLAGS)))

    def compiles():
        if is_bundled:
            ran("trimtab", "export", "--workspace", workspace, "--out", bundle)
        log.write_text("")
        launcher = bundle / "trimtab-cc" if is_bundled else "trimtab-cc"
        ran(tool, cwd=sample.folder, LAUNCHER=launcher, TRIMTAB_WORKSPACE=workspace, TRIMTAB_LOG=log)
        return len(entries(log))

    for seed in (3, 9):
        left, _, _, main = publish_at_random(sample.database, workspace, seed).values()
        assert (compiles(), compiles(), objects(sample.folder)) == (2, 0, [left, main])
    ran("trimtab", "rollback", "--workspace", workspace)
    assert compiles() == 2
    shutil.rmtree(bundle if is_bundled else workspace)
    ran(tool, cwd=sample.folder, LAUNCHER="")
    assert os.fsencode(tmp_path.name) not in b"".join(path.read_bytes() for path in sample.folder.glob("*.d"))


@pytest.mark.parametrize(("name", "is_listed"), [("workspace", True), ("work space", False)])
def test_a_reader_like_kbuilds_finds_only_files_in_the_dependency_file(sample, tmp_path, name, is_listed):
    """It takes all after the first colon for names, which only spaces part, and opens each."""
    workspace = tmp_path / name
    publish_at_random(sample.database, workspace, 3)
    command = "trimtab-cc", "clang++-22", *FLAGS, "-Wp,-MD,.main.o.d", "-c", "main.cc"
    ran(*command, cwd=sample.folder, TRIMTAB_WORKSPACE=workspace)
    assert (sample.folder / ".main.o.d").read_text().endswith(":\n")  # which make needs, where there is no Kbuild
    ran(*command, cwd=sample.folder, TRIMTAB_WORKSPACE=workspace, KBUILD_VERBOSE=0)
    listed = (sample.folder / ".main.o.d").read_text().partition(":")[2].replace("\\\n", "").rstrip()
    files = [sample.folder / word for word in listed.split(" ") if word]
    assert all(file.is_file() for file in files)
    assert any(file.is_relative_to(workspace) for file in files) == is_listed
