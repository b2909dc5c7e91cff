"""Passes and attributes by function, in a link and in a module, on the real clang and lld."""

import dataclasses
import json
import math
import re
from pathlib import Path

import pytest
from command_line import ran
from helpers import crowded
from links import SOURCE, Link
from scenarios import CASES, Project, report_of

from trimtab.build.link_options import FRAME_POINTER
from trimtab.build.recorded import Recorded
from trimtab.collect.trial import Proposal
from trimtab.objects.function_costs import FunctionCost, function_costs
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.journal import Step
from trimtab.runtime.code_generation import WITH_FRAME_POINTER, WITHOUT_FRAME_POINTER, CodeGeneration
from trimtab.runtime.pass_switches import Attempt, Numbering, Switches, run_switched
from trimtab.runtime.probe import locate
from trimtab.searches.passes.frame_pointer import opposite_attribute
from trimtab.searches.passes.search import FRAME_GROWTH, Earnings, FunctionSearch
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.passes.tweaks import tweaks_for
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space, Tweak, TweakKind, generation_of

FOR_X86 = tweaks_for("EM_X86_64", list(TweakKind), WITHOUT_FRAME_POINTER)
SWITCH = "".join(f"case {n}: seen {sign}= {n + 3}; break; " for n, sign in enumerate("+*/%^&|"))
CHOOSING = "".join(
    f"__attribute__((noinline)) void {name}(long x) {{ switch (x + {n}) {{ {SWITCH} }} emit(x); }}\n"
    for n, name in enumerate(("first", "second"))
)
WITH_SWITCHES = SOURCE.replace("int main", f"{CHOOSING}int main").replace(
    "long p[32];", "long p[32]; first(n); second(n);"
)
NEW_CODE = "long emit(long);" + "".join(f"__attribute__((noinline, used)) {crowded(f'new{n}', n)}" for n in range(12))


def sizes_in(program):
    return {name: int(size, 16) for size, name in re.findall(r"^\w+ (\w+) [tT] (\w+)$", ran("nm", "-S", program), re.M)}


@pytest.mark.parametrize(("machine", "target"), [("EM_X86_64", "x86_64-linux-gnu"), ("EM_ARM", "thumbv7em-none-eabi")])
def test_llvm_numbers_every_pass_that_is_to_be_switched(tmp_path, machine, target):
    (tmp_path / "main.c").write_text(SOURCE)
    ran("clang-22", f"--target={target}", "-Oz", "-w", "-flto", "-c", "main.c", cwd=tmp_path)
    generation = generation_of(dict.fromkeys(tweaks_for(machine, list(TweakKind), None), ()))
    switches = Switches(generation, "1-2000000")
    pipeline = "--lto-newpm-passes=" + ",".join(switches.pipeline())
    log = ran("ld.lld-22", "-r", "main.o", pipeline, *switches.flags(tmp_path), cwd=tmp_path)
    numbering = Numbering.read(log.encode())
    assert numbering.generating.keys() >= generation.skipped_passes.keys()
    assert numbering.generating["Loop Strength Reduction"].keys() == {"busy", "main"}
    added = sum(len(passes.split(",")) for passes in generation.added_passes)
    assert {name: len(own) for name, own in numbering.added.items()} == dict.fromkeys(
        ("emit", "busy", "wrapper", "main"), added
    )


@pytest.mark.parametrize("edit", ["", "int few(int x) { return x; }", NEW_CODE])
def test_a_function_alone_gets_its_passes_whatever_an_edit_shifts(tmp_path, edit):
    chosen = CodeGeneration(
        added_passes={"lower-switch": ("first", "gone")},
        skipped_passes={"machine-scheduler": ("busy",), "branch-folder": ("busy",), "block-placement": ("busy",)},
    )
    link = Link(tmp_path, source=WITH_SWITCHES)
    link.launched(Advice())
    plain = sizes_in(tmp_path / "program")
    link.launched(Advice(generation=chosen))
    tweaked = sizes_in(tmp_path / "program")
    assert {name for name in plain if plain[name] != tweaked[name]} == {"first", "busy"}

    edited = Link(tmp_path, "-rdynamic" if "few" in edit else "-g", source=edit + WITH_SWITCHES)
    edited.launched(Advice(generation=link.applied))
    with_old_numbers = sizes_in(tmp_path / "program")
    edited.launched(Advice(generation=chosen))
    assert with_old_numbers == sizes_in(tmp_path / "program")
    assert (edited.applied.intervals == link.applied.intervals) == (not edit)
    assert with_old_numbers["first"] == tweaked["first"]


def test_unchanged_code_takes_one_run_and_numbers_that_never_settle_cost_only_the_switches():
    generation = CodeGeneration(attributes={"a": ("f",)}, skipped_passes={"sink": ("f",)}, intervals="1,3-2147483647")
    runs = []

    def attempt(switches, drift=0):
        runs.append(switches)
        lines = [f"BISECT: running pass ({2 + drift * len(runs)}) sink on function (f)"]
        return Attempt(None, 0, "\n".join(lines).encode())

    assert (run_switched(generation, attempt).generation, len(runs)) == (generation, 1)
    assert run_switched(generation, lambda one: attempt(one, 1)).generation == CodeGeneration(attributes={"a": ("f",)})


def test_no_tweak_loses_a_tail_call_or_the_debug_information(tmp_path):
    link = Link(tmp_path, source=(CASES / "tail_calls.c").read_text(), flags=["-g"])  # whose stack would overflow
    for tweaks in (*([tweak] for tweak in FOR_X86), FOR_X86):
        link.launched(Advice(generation=generation_of(dict.fromkeys(tweaks, ("is_even", "is_odd", "main")))))
        (address,) = re.findall(r"(\w+) [tT] is_odd", ran("nm", tmp_path / "program"))
        assert "main.c:6" in ran("llvm-addr2line-22", "-e", tmp_path / "program", address)


def test_the_search_gains_and_carries_its_tweaks_to_other_settings(tmp_path, pool):
    link = Link(tmp_path, source=WITH_SWITCHES)
    measure, context = link.measuring(pool), Context(Space(tweaks=FOR_X86), link.trials)
    search = TweakSearch(context)
    base, other = measure(Proposal([Advice(), Advice(generation=CodeGeneration(("-disable-lsr",)))]))
    for _ in range(3):
        drive(search.round(base, math.inf), measure)
    linked = drive(search.finish(base), measure)
    assert link.launched(linked.advice) == linked.size < base.size
    without = linked.advice.generation.attributes[WITHOUT_FRAME_POINTER]
    assert ("wrapper" in without, "busy" in without) == (True, False)

    earlier = Advice(generation=dataclasses.replace(linked.advice.generation, added_passes={"newgvn": ("busy",)}))
    carried = drive(TweakSearch(dataclasses.replace(context, earlier=[earlier])).finish(other), measure)
    assert other.size - carried.size > (base.size - linked.size) / 3
    assert not carried.advice.generation.added_passes


def test_folded_functions_stay_alike_and_no_frame_grows():
    tweak, own = Tweak(TweakKind.SKIP, "machine-sink", 1), dict.fromkeys(("a", "twin", "deep"), FunctionCost(100, 32))
    search = FunctionSearch([tweak], own, [["a", "twin"], ["deep"]], Earnings(), 0)
    (trial,) = search.propose(1)
    search.take([(trial, {"a": FunctionCost(90, 32 + FRAME_GROWTH), "deep": FunctionCost(50, 33 + FRAME_GROWTH)})])
    assert (search.best().skipped_passes, search.saved_bytes) == ({"machine-sink": ("a", "twin")}, 10)


@pytest.mark.parametrize("sections", ["-ffunction-sections", "-fno-function-sections"])
def test_a_functions_cost_has_its_frame(tmp_path, sections):
    source = "void use(char *); void small(void) { char a[16]; use(a); } void large(void) { char a[400]; use(a); }"
    (tmp_path / "a.c").write_text(source)
    ran("clang-22", "-Oz", sections, "-fstack-size-section", "-c", "a.c", cwd=tmp_path)
    costs = function_costs((tmp_path / "a.o").read_bytes())
    assert 16 <= costs["small"].frame < 400 <= costs["large"].frame


def test_a_functions_cost_has_its_constants(tmp_path):
    (tmp_path / "a.c").write_text(
        "double twice(double x, double y) { return x * y; } double some(double x) { return x * 1.7; }"
    )
    ran("clang-22", "-Oz", "-ffunction-sections", "-c", "a.c", cwd=tmp_path)
    costs, code = function_costs((tmp_path / "a.o").read_bytes()), sizes_in(tmp_path / "a.o")
    assert (costs["some"].size - code["some"]) - (costs["twice"].size - code["twice"]) == 8


@pytest.mark.long
def test_modules_get_passes_which_outlast_an_edit_and_other_advice(tmp_path, server):
    project = Project(tmp_path, "clang-22 -Oz -w", ["main.c"], server=server)
    (project.folder / "main.c").write_text(WITH_SWITCHES)
    options = "--link", "clang-22 {objects} -o {output}", "--check", "{output}", "--agent", "bc", "--rounds", "3"
    first = report_of(project.night(*options, "--problem", "passes"))
    assert project.build(link="clang-22") == first["optimized_bytes"] < first["baseline_bytes"]
    manifest = json.loads((project.workspace / "published/current/manifest.json").read_text())
    assert manifest["format"] == 4
    tweaked = sizes_in(project.folder / "program")

    (project.folder / "main.c").write_text(NEW_CODE + WITH_SWITCHES)
    project.build(link="clang-22")
    assert sizes_in(project.folder / "program").items() >= tweaked.items()

    (project.folder / "main.c").write_text(WITH_SWITCHES)
    later = report_of(project.night(*options, "--problem", "priority", "--rounds", "1", "--budget", "5m"))
    assert project.build(link="clang-22") == later["optimized_bytes"] < first["optimized_bytes"]
    (path,) = (project.workspace / "published/current").glob("trajectories/*.json")
    (entry,) = json.loads(path.read_text())
    assert (bool(entry["functions"]), bool(entry["generation"]["intervals"])) == (True, True)


@pytest.mark.parametrize(
    ("flags", "options", "attribute"),
    [
        ("-Oz", (), WITH_FRAME_POINTER),
        ("-Oz", (FRAME_POINTER,), WITHOUT_FRAME_POINTER),
        ("-Oz -fno-omit-frame-pointer", (FRAME_POINTER,), None),
        ("-Oz -fomit-frame-pointer", (), None),
        ("-Oz -flto", (FRAME_POINTER,), None),
        ("-O0", (), None),
        ("-O0", (FRAME_POINTER,), None),
        ("-Oz --target=x86_64-unknown-freebsd", (FRAME_POINTER,), None),
    ],
)
def test_no_function_loses_a_frame_pointer_that_the_plain_build_gives_it(flags, options, attribute):
    step = Step([str(locate("clang-22")), *flags.split(), "-c", "a.c"], str(Path.cwd()), "a.o", False)
    assert opposite_attribute([Recorded(step)], frozenset(options)) == attribute
