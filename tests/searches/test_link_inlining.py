"""The search over an LTO link's inlining, with the shipped model, on the real lld."""

import dataclasses
import io
import math

import numpy as np
import pytest
from links import Link

from benchmarks.programs import ALL_NAMES
from benchmarks.subjects import SUBJECTS, folds_of
from trimtab.collect.trial import LINK, Detail, Proposal
from trimtab.learning import savings
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import OUTLINED, CodeGeneration
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining import MODEL
from trimtab.searches.inlining.attribution import attribute_in_link
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.inlining.history import CalleeRecord, History
from trimtab.searches.inlining.inputs import Inputs
from trimtab.searches.inlining.memory import Memory
from trimtab.searches.inlining.moves import list_moves
from trimtab.searches.inlining.trials import settle
from trimtab.searches.policies import DecisionModel
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space

SPACE = Space(inlined_parts=(LINK,), is_inlined_as_one=True, machine="EM_X86_64")
NETWORK = Policy.load(MODEL)
STEPS = " ".join(f"seen = seen * {n + 3} + x;" for n in range(12))
SOURCE = f"""
int printf(const char *, ...);
volatile long seen;
int small(int x) {{ {"x = x * x + 1; " * 5} return x; }}
long large(long x) {{ {STEPS} return seen; }}
long middle(long x) {{ seen = x * 5 + seen; seen = x * 7 ^ seen; seen = x * 11 - seen; return seen / x; }}
__attribute__((noinline)) long first(long x) {{ return small(x) + large(x) + middle(x) + middle(x + 2); }}
__attribute__((noinline)) long second(long x) {{ return small(x + 1) - large(x + 1) + middle(x); }}
__attribute__((noinline)) long third(long x) {{ return large(x + 2) * 9; }}
int main(int n, char **_) {{ printf("%d\\n", (int)(first(n) + second(n) + third(n))); }}
"""


@pytest.fixture
def link(tmp_path):
    return Link(tmp_path, source=SOURCE, flags=("-fwrapv",))


def traced(measure, advice=None):
    return measure(Proposal([advice or Advice()], Detail.WHOLE))[0]


def widest(trial, callee):
    moves = list_moves(trial.parts, [LINK], None)
    return max((move for move in moves if move.callee == callee), key=lambda move: len(move.decisions))


def made(measure, base, move):
    return traced(measure, dataclasses.replace(base.advice, sites=settle([move], base.parts.compiles)[LINK]))


def test_the_model_has_all_its_inputs_and_puts_the_winner_first(link, pool):
    measure, model = link.measuring(pool), NETWORK
    base = traced(measure)
    moves = [widest(base, "small"), widest(base, "large")]
    inputs = Inputs(base, SPACE.machine, History())
    assert inputs.features == model.features
    of_small, of_large = savings.worth(model, inputs.features, inputs.rows(moves))
    assert of_small > 3 * of_large
    assert made(measure, base, moves[0]).size < base.size < made(measure, base, moves[1]).size


def test_the_model_has_seen_no_benchmark_and_is_judged_on_unseen_archives():
    assert set(NETWORK.trained_on) == {subject.project.name for subject in SUBJECTS}
    assert set(ALL_NAMES).isdisjoint(NETWORK.trained_on)
    archives = [{subject.project.distribution for subject in fold} for fold in folds_of(SUBJECTS)]
    assert sum(map(len, archives)) == len(set().union(*archives))


@pytest.mark.parametrize("has_model", [True, False])
def test_what_the_search_finds_links_again_with_no_weights(link, pool, has_model):
    measure = link.measuring(pool)
    model = DecisionModel(NETWORK) if has_model else None
    search, base = CallSearch(Context(SPACE, link.trials, model=model)), traced(measure)
    best = drive(search.round(drive(search.begin(base), measure), math.inf), measure)
    assert not model or len(model.lessons[0])
    assert best.advice.inlining is None
    assert link.launched(best.advice) == best.size < base.size


@pytest.mark.parametrize(
    ("space", "tries"),
    [({}, 1), ({"guarded_functions": {"first"}}, 0), ({"barred_calls": {1}}, 0), ({"machine": "EM_ARM"}, 0)],
)
def test_the_shipped_policy_is_tried_only_where_it_may_decide_every_call(link, pool, space, tries):
    measure, proposals = link.measuring(pool), []
    model = DecisionModel(NETWORK)
    search = CallSearch(Context(dataclasses.replace(SPACE, **space), link.trials, model=model))
    drive(search.begin(traced(measure)), lambda proposal: proposals.append(proposal) or measure(proposal))
    assert len(proposals) == tries


def test_two_calls_of_a_private_function_make_one_move(link, pool):
    moves = list_moves(traced(link.measuring(pool)).parts, [LINK], None)
    assert [move.kind for move in moves if move.callee == "small"] == ["callee"]
    assert {move.kind for move in moves if move.callee == "middle"} == {"callee", "caller", "site"}


def test_a_callee_that_only_two_moves_together_remove_is_the_gain_of_neither(tmp_path, pool):
    source = SOURCE.replace("return large(x + 2) * 9;", "return large(x + 2) * middle(x);").replace(
        " + middle(x + 2)", ""
    )
    measure = Link(tmp_path, source=source, flags=("-fwrapv",)).measuring(pool)
    base = traced(measure)
    moves = [one for one in list_moves(base.parts, [LINK], None) if (one.callee, one.kind) == ("middle", "caller")][:2]
    together = traced(measure, Advice(sites=settle(moves, base.parts.compiles)[LINK]))
    assert "middle" not in together.ir  # the third call has become the last
    gains = attribute_in_link(moves, base.parts.image, together.parts.image)
    for move in moves:
        assert gains[move] <= base.size - made(measure, base, move).size < 0


def test_an_import_is_an_atom_of_the_size_that_it_adds(tmp_path, pool):
    trials = []
    for name in ("getpid", "getppid"):
        (folder := tmp_path / name).mkdir()
        source = f"int getpid(void), getppid(void); int main(void) {{ return getpid() + {name}() < 0; }}"
        trials.append(traced(Link(folder, source=source).measuring(pool)))
    without, with_it = trials
    assert with_it.parts.image.live["getppid"].size == pytest.approx(with_it.size - without.size, abs=4)
    assert "getppid" not in without.parts.image.live


def test_outlined_code_that_a_move_only_renumbers_is_not_put_down_to_it(tmp_path, pool):
    def run(factor, length):
        return " ".join(f"p[{n}] = {factor * 1000 + n};" for n in range(length))

    users = [f"__attribute__((noinline)) void user_{n}(P p) {{ {run(n // 2, 8)} *p = {n}; }}" for n in range(6)]
    source = f"""typedef volatile int *P; int cells[20]; P volatile q = cells;
        void twice(P p) {{ {run(9, 20)} }}
        {" ".join(users)}
        __attribute__((noinline)) void left(P p) {{ twice(p); *p = 1; }}
        __attribute__((noinline)) void right(P p) {{ twice(p); *p = 2; }}
        int main(void) {{ left(q); right(q); {" ".join(f"user_{n}(q);" for n in range(6))} }}"""
    measure = Link(tmp_path, source=source, flags=("-mno-red-zone",)).measuring(pool)
    base = traced(measure, Advice(generation=CodeGeneration(("-enable-machine-outliner",))))
    moved = made(measure, base, move := widest(base, "twice"))
    before, after = ({name for name in trial.parts.image.live if OUTLINED in name} for trial in (base, moved))
    assert len(before) == 3
    assert before < after
    gains = attribute_in_link([move], base.parts.image, moved.parts.image)
    assert gains[move] == pytest.approx(base.size - moved.size, abs=8)


def test_a_callees_record_lasts_and_a_memory_without_records_still_opens(link, pool):
    base, memory = traced(link.measuring(pool)), Memory()
    move = widest(base, "large")
    memory.learn({move: -90})
    memory.learn({move: -30})
    assert Memory(memory.to_bytes()).history.of(move) == CalleeRecord(2, -60 / move.copies, -30)

    with np.load(io.BytesIO(memory.to_bytes())) as stored:
        np.savez(released := io.BytesIO(), **{name: stored[name] for name in ("gram", "moments", "tried")})
    opened = Memory(released.getvalue())
    assert (opened.measured(move), opened.history.of(move)) == (-30, CalleeRecord())


def test_no_move_lies_in_the_inline_body_of_an_import(tmp_path, pool):
    body = "{ return large(x) + large(x + 1) * middle(x); }"
    inline = f"extern inline __attribute__((gnu_inline)) int getpgid(int x) {body}"
    source = SOURCE.replace("int main(int n, char **_) {", f"{inline} int main(int n, char **_) {{ getpgid(0);")
    base = traced(Link(tmp_path, source=source, flags=("-fwrapv",)).measuring(pool))
    assert "getpgid" in base.parts[LINK].episode.extras["caller"]
    assert "getpgid" not in {one.caller for move in list_moves(base.parts, [LINK], None) for one in move.decisions}
