"""Slices of an LTO link against the real link, and what is read from its IR."""

import dataclasses

import pytest
from links import Link

from benchmarks.targets import CORTEX_M, RISC_V, X86_64
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.progress import Progress
from trimtab.collect.trial import LINK, Detail, Proposal
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.probe import locate, probe_once
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.inlining.moves import list_moves
from trimtab.searches.inlining.slices import Slicer
from trimtab.searches.inlining.trials import settle
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space

STEPS = " ".join(f"seen = seen * {n + 3} + x;" for n in range(12))
SOURCE = f"""
volatile long seen;
#define APART __attribute__((noinline))
int small(int x) {{ {"x = x * x + 1; " * 5} return x; }}
long large(long x) {{ {STEPS} return seen; }}
APART long first(long x) {{ return small(x) + large(x); }}
APART long second(long x) {{ return small(x + 1) - large(x + 1); }}
APART long third(long x) {{ return large(x + 2) * 9; }}
int main(int n, char **_) {{ seen = first(n) + second(n) + third(n); }}
"""
AWKWARD = r"""
APART long jumps(long x) { static void *to[] = {&&a, &&b}; goto *to[x & 1]; a: seen++; b: return large(x); }
APART long spaced(long x) __asm__("with space");
APART long spaced(long x) { return large(x) + 5; }
APART long labelled(long x) { __asm__ volatile("once: nop"); return large(x); }
long alias(long) __attribute__((alias("third")));
const char *volatile text = "\n}\ndefine void @first() {\xe9";
long (*volatile all[])(long) = {jumps, spaced, labelled, alias};
__attribute__((constructor)) void use(void) { seen = all[seen & 1] != 0 && *text; }
"""


def traced(measure, sites=None, passes=()):
    """Without the outliner, which a slice cannot foresee."""
    generation = CodeGeneration(("-enable-machine-outliner=never",), passes)
    return measure(Proposal([Advice(sites=sites or {}, generation=generation)], Detail.WHOLE))[0]


def sliced_and_real(measure, callee, passes=()):
    """What inlining all its calls saves."""
    base = traced(measure, passes=passes)
    moves = [move for move in list_moves(base.parts, [LINK], None) if move.callee == callee]
    move, slicer = max(moves, key=lambda move: len(move.decisions)), Slicer(base)
    (trial,) = measure(Proposal([base.advice], Detail.SLICE, slices=[slicer.calls_of(move)], base=base))
    made = traced(measure, settle([move], base.parts.compiles)[LINK], passes)
    return slicer.gains([move], trial.saved_by_call).get(move), base.size - made.size


@pytest.mark.parametrize("callee", ["small", "large"])
@pytest.mark.parametrize("target", [X86_64, CORTEX_M, RISC_V], ids=lambda target: target.name)
def test_a_slice_gives_about_what_the_link_does(tmp_path, pool, target, callee):
    (tmp_path / "main.c").write_text(SOURCE)
    target.compile(tmp_path / "main.c", tmp_path / "main.o", "-fwrapv", "-ffunction-sections")
    argv = ["clang-22", *target.flags, "-fuse-ld=lld", "-nostdlib", "-e", "main", str(tmp_path / "main.o")]
    unit = target.link_plainly([*argv, "-o", str(tmp_path / "program")], tmp_path / "replica.tar")
    trials = LinkTrials(unit, Collector(pool, Progress(), 300), tmp_path)
    sliced, real = sliced_and_real(lambda proposal: trials.measure(proposal, Budget()), callee)
    assert sliced == pytest.approx(real, abs=12)


def test_debug_information_labels_aliases_and_odd_text_do_not_spoil_a_slice(tmp_path, pool):
    measure = Link(tmp_path, source=SOURCE + AWKWARD, flags=("-fwrapv", "-g")).measuring(pool)
    sliced, real = sliced_and_real(measure, "small")
    assert sliced == pytest.approx(real, abs=12)
    assert real > 12
    assert {name for name, one in traced(measure).ir.items() if not one.can_be_copied} == {
        "jumps",
        "labelled",
        '"with space"',
    }


def test_a_pass_over_all_functions_does_not_see_the_empty_ones(tmp_path, pool):
    sink = "APART long sink(long *p) { p[seen] = 1; return *p; }\n"
    calls = " ".join(f"long a{n}[4] = {{x, {n}}}; x += sink(a{n});" for n in range(4))
    source = SOURCE.replace(f"long large(long x) {{ {STEPS}", f"{sink} long large(long x) {{ {calls} seen = x;")
    measure = Link(tmp_path, source=source, flags=("-fwrapv",)).measuring(pool)
    sliced, real = sliced_and_real(measure, "large", ("cgscc(argpromotion)",))
    assert sliced == pytest.approx(real, abs=16)


def test_callers_that_are_folded_count_once(tmp_path, pool):
    twins = "".join(f"APART long twin{n}(long x) {{ return large(x) * 7; }}" for n in range(3))
    source = SOURCE.replace("int main", f"{twins} int main").replace(
        "third(n);", "third(n) + twin0(n) + twin1(n) + twin2(n);"
    )
    link = Link(tmp_path, "-Wl,--icf=safe", source=source, flags=("-fwrapv", "-ffunction-sections"))
    sliced, real = sliced_and_real(link.measuring(pool), "large")
    assert sliced == pytest.approx(real, abs=16)


def test_the_ir_names_each_call_at_its_place(tmp_path, pool):
    ir = traced(Link(tmp_path, source=SOURCE, flags=("-fwrapv",)).measuring(pool)).ir
    assert ir["first"].calls.keys() == {"small", "large"}
    assert [ir["first"].opcodes[place] for (place,) in ir["first"].calls.values()] == ["call", "call"]
    assert (ir["large"].opcodes.count("store"), ir["large"].opcodes[-1], ir["large"].calls) == (12, "ret", {})


@pytest.mark.parametrize(
    ("lto", "clang", "has_slices"), [("-flto", 22, True), ("-flto=thin", 22, False), ("-flto", 19, False)]
)
def test_a_link_whose_ir_cannot_be_read_is_searched_whole(tmp_path, pool, lto, clang, has_slices):
    link = Link(tmp_path, lto=lto, source=SOURCE, flags=("-fwrapv",))
    link.unit = link.unit.changed(clang=probe_once(locate(f"clang-{clang}")))
    measure, proposals = link.measuring(pool), []
    search = CallSearch(Context(Space(inlined_parts=(LINK,), is_inlined_as_one=True), link.trials))
    base = traced(measure)
    best = drive(search.round(base, 100), lambda proposal: proposals.append(proposal) or measure(proposal))
    assert any(proposal.detail is Detail.SLICE for proposal in proposals) == has_slices
    assert best.size < base.size


def test_a_slice_that_fails_is_told_of_and_whole_links_go_on(tmp_path, pool):
    link = Link(tmp_path, source=SOURCE, flags=("-fwrapv",))
    measure = link.measuring(pool)
    search = CallSearch(Context(Space(inlined_parts=(LINK,), is_inlined_as_one=True), link.trials))
    base = traced(measure)
    assert drive(search.round(dataclasses.replace(base, bitcode=b"cut"), 100), measure).size < base.size
    assert "a slice failed: the link's bitcode cannot be read" in search.facts.notes[0]


def test_a_callee_whose_address_is_taken_does_not_go_away(tmp_path, pool):
    source = SOURCE.replace("return small(x) +", "seen = (long)small; return small(x) +")
    sliced, real = sliced_and_real(Link(tmp_path, source=source, flags=("-fwrapv",)).measuring(pool), "small")
    assert sliced == pytest.approx(real, abs=12)
