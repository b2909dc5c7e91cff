"""Flag spaces of real compilers, and `trimtab flags` from end to end."""

import csv
import json
import math
import os
import subprocess

import pytest
from command_line import run, trimtab
from helpers import Crowded, crowded, eventually, flags_in_process, in_process, link_and_check

from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.flag_journal import FlagJournal, Outcome
from trimtab.collect.flag_trials import FlagTrials
from trimtab.collect.progress import Progress
from trimtab.objects.linked import loadable_size
from trimtab.pipeline.host import Host
from trimtab.runtime.commands.command import parse
from trimtab.runtime.commands.names import named_by, option_name
from trimtab.runtime.probe import locate, probe_once
from trimtab.runtime.process import tethered
from trimtab.runtime.published import CURRENT
from trimtab.runtime.safeguards.flags import FlagRules
from trimtab.runtime.safeguards.groups import UNSAFE
from trimtab.searches.flags import clang, gcc
from trimtab.searches.flags.by_unit import own_flags
from trimtab.searches.flags.space import FlagSpace, Option
from trimtab.settings.choices import WITH_A_SOURCE_TOO, FlagObjective, UnsafeGroup

GUARANTEES = """#include <execinfo.h>
#include "sample.h"
struct Padded { char c; long n; };
enum Small { ONE };
__attribute__((noinline)) int depth(int n) { void *frames[64]; return n ? emit(depth(n - 1)) : backtrace(frames, 64); }
volatile double zero;
static int shown = [] {
  double nan = zero / zero;
  return printf("%zu %zu %zu %d %d\\n", sizeof(Padded), sizeof(Small), sizeof(wchar_t), nan != nan, depth(0) > 3);
}();
"""


def flags(sample, workspace, *options):
    done = trimtab("flags", sample.folder, "--workspace", workspace, "--json", *options, cwd=sample.folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def names(space):
    return {option_name(option.flags[0]) for option in space.options}


@pytest.fixture
def project(tmp_path):
    return Crowded(tmp_path / "my project", "g++", modules=1, level="-O2")


@pytest.mark.parametrize("compiler", ["gcc-11", "gcc-12", "arm-none-eabi-gcc"])
def test_space_is_read_from_the_compiler_without_what_is_unsafe(compiler):
    space = gcc.read_space(compiler, (), (), 256)
    assert len(space.options) > 150
    assert ("-Oz" in space.places) == (compiler != "gcc-11")
    assert max(len(option.flags) for option in space.options) <= 256
    unsafe = (
        "pack-struct short-enums short-wchar reg-struct-return destructive-interference-size fast-math math-errno"
        " finite-math-only signed-zeros trapping-math rounding-math cx-limited-range fp-contract float-store exceptions"
        " non-call-exceptions wrapv trapv strict-aliasing delete-null-pointer-checks finite-loops lifetime-dse"
        " allow-store-data-races semantic-interposition unwind-tables asynchronous-unwind-tables stack-protector"
        " harden-compares plt inline-atomics section-anchors tree-parallelize-loops branch-probabilities asan-stack"
    )
    assert names(space).isdisjoint(unsafe.split())
    for end in (0, -1):  # every word is one that this compiler takes
        ends = [option.flags[end] for option in space.options]
        assert "invalid" not in (printed := run(compiler, *ends, "-E", "-x", "c", os.devnull).stderr)
        assert "unrecognized" not in printed


def test_allowed_group_comes_back_and_the_users_own_options_stay():
    taken = named_by(
        parse(["cc", "-fno-jump-tables", "--param", "max-unroll-times=2", "-mllvm", "--enable-pre=1"]).options
    )
    found = names(gcc.read_space("gcc", taken, ["abi"], 8))
    assert {"short-enums", "tree-pre"} <= found
    assert found.isdisjoint({"jump-tables", "max-unroll-times", "fast-math"})
    compiler = probe_once(locate("clang-22"))
    for_x86, for_arm = (names(clang.read_space(compiler, taken, machine)) for machine in ("EM_X86_64", "EM_ARM"))
    assert ("x86-cmov-converter" in for_x86 - for_arm, "arm-use-mulops" in for_arm - for_x86) == (True, True)
    assert for_x86.isdisjoint({"disable-cgp", "verify-misched", "x86-slh-loads", "enable-pre"})
    assert for_x86 & for_arm >= clang.OPTIONS.keys() - {"enable-pre"}
    assert UNSAFE.keys() == set(UnsafeGroup) - WITH_A_SOURCE_TOO


def test_default_outside_its_range_is_no_value():
    _, option = gcc.parse_option("  --param=odd=<1,100000>  \t-1", 16)
    assert (option.flags[0], option.flags[-1]) == ("--param=odd=1", "--param=odd=100000")
    assert len(option.flags) <= 16


def test_faults_cost_one_candidate_and_unaffected_modules_are_skipped(project, tmp_path, pool):
    wrapper = tmp_path / "g++"
    wrapper.write_text('#!/bin/sh\ncase "$*" in *-fweb*) kill -SEGV $$;; *-ftracer*) sleep 60;; esac\nexec g++ "$@"\n')
    wrapper.chmod(0o755)
    for entry in project.entries:
        entry["arguments"][0] = str(wrapper)
    project.save()
    collector, requests = Collector(pool, Progress(), 2), project.requests(tmp_path / "corpus", None, with_gcc=True)
    trials = FlagTrials(
        collector, [one.unit for one in requests[-2:]], FlagObjective.SIZE, FlagJournal(tmp_path / "journal")
    )
    outcomes = trials.measure([("-Os",), ("-fweb",), ("-ftracer",), ("-fno-such-option",)], Budget())
    assert [outcome.failed for outcome in outcomes] == [False, True, True, True]
    assert not collector.set_aside
    assert ("-ftracer",) not in FlagJournal(tmp_path / "journal").exact  # a time-out is no verdict

    trials.measure([("-Os", "-fno-jump-tables", "-fno-devirtualize")], Budget(), skipping=True)
    before = collector.compiles
    assert trials.measure([("-Os", "-fno-jump-tables")], Budget(), skipping=True) == outcomes[:1]
    assert collector.compiles == before


@pytest.mark.long
def test_published_flags_keep_the_guarantees_and_a_killed_search_resumes(project, tmp_path, server):
    project.add("guarantees.cc", GUARANTEES)
    workspace, (plain, printed) = tmp_path / "workspace", project.build()
    assert printed.startswith("16 4 4 1 1\n")
    options, log = ("--link", project.link, "-n", "32"), workspace / "flags" / "log.csv"
    argv = ["trimtab", "flags", str(project.folder), "--workspace", str(workspace), *options]
    with tethered(argv, env=os.environ | server, stderr=subprocess.DEVNULL):
        assert eventually(lambda: log.exists() and len(log.read_text().splitlines()) >= 4, seconds=300)
    logged, kept = log.read_text(), json.loads((workspace / "flags" / "search.json").read_text())
    assert kept["count"] < 32

    report = flags(project, workspace, *options)
    assert log.read_text().startswith(logged)
    assert [int(row[2]) for row in csv.reader(log.open())] == list(range(31, -1, -1))
    assert (report["check"], report["baseline_bytes"], report["candidates"]) == ("none", plain, 32)
    assert report["best_size"] <= kept["size"]
    assert report["best_size"] < report["start_size"]
    assert all(saved > 0 for saved in report["flag_bytes"].values())
    assert "unchecked" in (workspace / "report.html").read_text()
    assert project.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace) == (report["optimized_bytes"], printed)

    sources = " ".join(entry["file"] for entry in project.entries)
    project.write(
        "CMakeLists.txt",
        f'cmake_minimum_required(VERSION 3.13)\nproject(p CXX)\ninclude("{workspace / CURRENT}/flags.cmake")\n'
        f"add_executable(p {sources})\ntarget_include_directories(p PRIVATE include)\n",
    )
    run("cmake", "-S", project.folder, "-B", tmp_path / "build").check_returncode()
    assert " ".join(report["flags"]) in (tmp_path / "build/CMakeFiles/p.dir/flags.make").read_text()
    for entry in project.entries:
        entry["arguments"].insert(-2, f"@{workspace / CURRENT}/flags.rsp")
    assert project.build() == (report["optimized_bytes"], printed)
    project.save()
    again = trimtab("flags", project.folder, "--workspace", workspace)
    assert (again.returncode, "already has the flags" in again.stderr) == (2, True)

    debug = ("g++", "-O0", "-Iinclude", "-c", "main.cc", "-o")
    run("trimtab-cc", *debug, "ours.o", cwd=project.folder, TRIMTAB_WORKSPACE=workspace)
    run(*debug, "theirs.o", cwd=project.folder)
    assert (project.folder / "ours.o").read_bytes() == (project.folder / "theirs.o").read_bytes()


def test_smaller_candidate_that_fails_the_check_is_not_published(project, tmp_path):
    """The check wants -Oz's way of loading a small constant to be absent."""
    project.add("small.cc", "long small() { return 5; }\nlong (*volatile kept)() = small; int used = kept();")
    check = "! objdump -d --disassemble=_Z5smallv {output} | grep -q push"
    report = flags_in_process(project, tmp_path / "workspace", link=project.link, check=check, candidates=8)
    assert "Rejected the best flags" in report.notes[0]
    assert (report.published, report.check, "-Oz" in report.flags) == (True, "passed", False)
    assert project.build("trimtab-cc", TRIMTAB_WORKSPACE=tmp_path / "workspace")[0] == report.optimized_bytes
    assert run("sh", "-c", check.format(output="program"), cwd=project.folder).returncode == 0


@pytest.mark.long
def test_source_files_are_benchmarks_of_their_own(tmp_path, server):
    for name in ("one", "two"):
        (tmp_path / f"{name}.c").write_text(f"int emit(int);\n{crowded(name, name, 6)}")
    options = ("--compiler", "arm-none-eabi-gcc", "--objective", "obj_size", "--search", "action-climb", "-n", "6")
    options += ("--log", "all.csv", "--allow", "abi", "--json")
    done = run("trimtab", "flags", "one.c", "two.c", "--workspace", "w", *options, cwd=tmp_path, **server)
    assert done.returncode == 0, done.stderr
    reports = json.loads(done.stdout)["benchmarks"]
    run("arm-none-eabi-gcc", "-Os", "-c", "one.c", cwd=tmp_path)
    assert reports["one.c"]["start_size"] == (tmp_path / "one.o").stat().st_size
    assert reports["one.c"]["baseline_bytes"] == pytest.approx(loadable_size(tmp_path / "one.o"), abs=8)
    assert "unsafe group abi" in reports["two.c"]["notes"][-1]
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 12


def test_with_no_source_the_known_projects_are_listed():
    assert "lua" in run("trimtab", "flags").stdout


@pytest.mark.long
def test_clangs_flags_and_learnt_inlining_add_up(tmp_path):
    sample, workspace = Crowded(tmp_path / "project", modules=1), tmp_path / "workspace"
    options, printed = link_and_check(sample), sample.build()[1]
    reports = [in_process(sample, workspace, **options), flags_in_process(sample, workspace, **options, candidates=16)]
    assert reports[1].flags
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace) == (reports[1].optimized_bytes, printed)
    reports.append(in_process(sample, workspace, **options, problem="priority"))
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace) == (reports[2].optimized_bytes, printed)
    assert reports[0].optimized_bytes > reports[1].optimized_bytes > reports[2].optimized_bytes
    assert len({report.baseline_bytes for report in reports}) == 1
    assert (workspace / CURRENT / "flags.rsp").read_text().split() == reports[1].flags


def test_gcc_may_gain_a_frame_pointer_and_not_lose_one():
    flags = gcc.read_space("gcc", (), (), 8).places
    assert ("-fno-omit-frame-pointer" in flags, "-fomit-frame-pointer" in flags) == (True, False)
    compiler = probe_once(locate("gcc"))
    assert FlagRules(compiler, ("-Os",), ()).vet(("-fno-omit-frame-pointer",)).dropped == {}


def test_a_unit_departs_from_the_winner_only_where_that_was_measured_to_help():
    space = FlagSpace(tuple(Option((f"-f{name}",), (0,)) for name in "abc"))
    measured = {
        ("-fa",): Outcome(30, sizes=(10, 10, 10)),
        (): Outcome(33, sizes=(9, 14, 10)),
        ("-fa", "-fb"): Outcome(31, sizes=(8, 9, 14)),
        ("-fc",): Outcome(math.inf),
    }
    assert own_flags(space, ("-fa",), measured) == [("-fb",), ("-fa", "-fb"), ("-fa",)]


def test_a_search_that_runs_out_of_time_still_measures_each_flag(project, tmp_path, monkeypatch):
    """On this clock, a compile takes ten seconds and nothing else takes any."""
    now, collect = [0.0], Collector.collect

    def collect_slowly(collector, name, requests, *more, **options):
        batch = collect(collector, name, requests, *more, **options)
        now[0] += 10.0 * len({request.advice.flags for request in requests}) * (name == "flag round")
        return batch

    monkeypatch.setattr(Collector, "collect", collect_slowly)
    monkeypatch.setattr(Collector, "wall_seconds", lambda *_: 10.0)
    report = flags_in_process(project, tmp_path / "workspace", Host(clock=lambda: now[0]), budget="10m", candidates=999)
    assert report.candidates < 60
    assert report.flag_bytes
    assert all(share and share > 0 for share in report.flag_bytes.values())
