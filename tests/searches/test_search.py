import dataclasses
import random
from types import SimpleNamespace

import numpy as np
import pytest
from command_line import run
from helpers import FLAGS, Sample, advised, compiled

from trimtab.collect.collector import Collector
from trimtab.collect.episode import STEP_REWARD
from trimtab.collect.program import Program
from trimtab.collect.progress import Progress
from trimtab.objects.cost import assume_linkage, infer_linkage
from trimtab.objects.linked import defined_symbols, loadable_size
from trimtab.runtime.advisors import Default
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining import lessons
from trimtab.searches.inlining.attribution import attribute
from trimtab.searches.inlining.call_search import affordable_parts
from trimtab.searches.inlining.compounds import compound_moves
from trimtab.searches.inlining.credit import rewarded_by_decision
from trimtab.searches.inlining.memory import Memory
from trimtab.searches.inlining.moves import list_moves
from trimtab.searches.inlining.trials import pack, settle, winners
from trimtab.searches.schedule import PastRound, Schedule

BOTH, SHARED, ONCE = "_Z4bothILi1EEii", "_Z6sharedi", "_Z4onceILi{}EEii"


class Bench:
    def __init__(self, folder, flags=FLAGS):
        self.folder = folder
        jobs = Sample(folder / "project", flags=flags).requests(folder / "corpus", Default(), traced=True)
        self.jobs = {job.unit.name: job for job in jobs}
        results = {name: compiled(job) for name, job in self.jobs.items()}
        self.program = Program(results, assume_linkage([result.graph for result in results.values()]))

    def moves(self):
        return list_moves(self.program, self.jobs, Policy.load(PRETRAINED_POLICY))

    def inline_everywhere(self, callee):
        return max((m for m in self.moves() if m.callee == callee and m.action), key=lambda m: len(m.decisions))

    def compile(self, moves):
        plans = settle(moves, self.program.compiles).items()
        return {name: compiled(advised(self.jobs[name], sites=plan)) for name, plan in plans}

    def link(self, results, *flags):
        objects = []
        for index, result in enumerate(self.program.with_compiles(results).compiles.values()):
            objects.append(self.folder / f"{index}.o")
            objects[-1].write_bytes(result.object_code)
        run("clang++-22", *objects, *flags, "-o", self.folder / "program").check_returncode()
        return self.folder / "program"

    def gains(self, moves):
        return attribute(moves, self.program.image, self.program.with_compiles(self.compile(moves)).image)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize(
    ("compile_flags", "link_flags"),
    [
        (FLAGS, ["-Wl,--gc-sections"]),
        (FLAGS, []),
        (["-Oz", "-Iinclude"], []),
        ([*FLAGS, "-fPIC"], ["-shared", "-Wl,-Bsymbolic"]),
    ],
    ids=["gc", "no gc", "no function sections", "shared library"],
)
def test_estimate_follows_the_real_link(tmp_path, compile_flags, link_flags):
    bench = Bench(tmp_path, compile_flags)
    program, before = bench.program, loadable_size(linked := bench.link({}, *link_flags))
    present, exported = defined_symbols(linked)
    program = Program(program.compiles, infer_linkage(program.image.graphs, present, exported))
    image = program.image
    assert ("_Z6unusedi" in image.live) == ("_Z6unusedi" in present)
    results = bench.compile([bench.inline_everywhere(ONCE.format(n)) for n in range(1, 7)])
    saved = before - loadable_size(bench.link(results, *link_flags))
    assert saved > 100
    assert image.size - program.with_compiles(results).size == pytest.approx(saved, rel=0.2)


def test_32_bit_objects_are_read(tmp_path):
    image = Bench(tmp_path, [*FLAGS, "--target=thumbv7em-none-eabi"]).program.image
    assert {atom.name for atom in image.referrers[SHARED]} == {"_Z4lefti", "_Z5righti", "main"}
    assert "_Z6unusedi" not in image.live


def test_template_is_charged_until_every_user_inlines_it(bench):
    program, results = bench.program, bench.compile([bench.inline_everywhere(BOTH)])
    assert results.keys() == {"left/part.cc", "right/part.cc"}
    for name, result in results.items():
        assert len(result.object_code) < len(program[name].object_code)
        assert program.image.marginal(result.graph) >= program.image.marginal(program[name].graph)
        assert program.improved_by({name: result}).size == program.size
    assert program.improved_by(results).size < program.size
    assert BOTH not in program.improved_by(results).image.live


def test_a_sample_is_rewarded_only_where_it_departs(bench):
    callee = ONCE.format(4)
    ((name, result),) = bench.compile([bench.inline_everywhere(callee)]).items()
    likeliest = np.eye(2)[result.episode.actions]
    episode = dataclasses.replace(result.episode, extras=result.episode.extras | {"logits": likeliest})
    rewarded = rewarded_by_decision({name: dataclasses.replace(result, episode=episode)}, bench.program)
    rewards, is_its_call = rewarded[name].extras[STEP_REWARD], episode.extras["callee"] == callee
    assert rewards[is_its_call].min() > 0
    assert set(rewards[~is_its_call]) == {0}


def test_flips_that_share_a_compile_are_told_apart(bench):
    moves = [bench.inline_everywhere(ONCE.format(n)) for n in (1, 4, 6)]
    (trial,) = pack(moves, 3, dict.fromkeys(bench.jobs, 1.0))
    alone = {move: bench.gains([move])[move] for move in moves}
    assert bench.gains(trial.moves) == alone
    assert all(gain > 0 for gain in alone.values())


def test_moves_in_one_function_go_to_different_trials(bench):
    moves = [bench.inline_everywhere(ONCE.format(n)) for n in (1, 2, 3)]
    assert [len(trial.moves) for trial in pack(moves, 5, dict.fromkeys(bench.jobs, 1.0))] == [1, 1, 1]


def test_slow_module_that_promises_little_is_left_out(bench):
    rich, poor = (bench.inline_everywhere(ONCE.format(n)) for n in (1, 4))
    rich.expected, poor.expected = 50, 1
    (trial,) = pack([rich, poor], 1, {"left/part.cc": 1.0, "right/part.cc": 5.0})
    assert trial.moves == [rich]


def test_lessons_teach_the_better_action_by_its_bytes(bench):
    good, bad = bench.inline_everywhere(ONCE.format(1)), bench.inline_everywhere(SHARED)
    gains = bench.gains([good]) | bench.gains([bad])
    assert winners(gains) == [good]
    (lesson,) = lessons.from_effects(gains, bench.program, {"left/part.cc"})
    assert lesson.actions.tolist() == [1, 0]
    assert lesson.extras["weight"].tolist() == [gains[good], -gains[bad] / len(bad.decisions)]


def test_memory_lasts_and_reopens_a_move_when_its_code_changes(bench):
    memory = Memory()
    memory.mark(dict.fromkeys(bench.moves(), -1))
    memory = Memory(memory.to_bytes())
    assert memory.worth_trying(bench.moves()) == []
    compounds = memory.worth_trying(compound_moves(bench.moves(), memory.measured, seed=0))
    assert {move.kind for move in compounds} == {"chain", "siblings"}
    before = bench.program
    bench.program = before.improved_by(bench.compile([bench.inline_everywhere(ONCE.format(1))]))
    assert bench.program.size < before.size
    reopened = {move.callee for move in memory.worth_trying(bench.moves())}
    assert ONCE.format(2) in reopened
    assert ONCE.format(4) not in reopened


def test_odds_learn_from_measurements(bench):
    memory, moves = Memory(), bench.moves()
    for _ in range(10):
        memory.odds.learn({move: -5 if move.action else 40 for move in moves})
    memory.worth_trying(moves)
    assert max(m.expected for m in moves if m.action) < min(m.expected for m in moves if not m.action)


@pytest.mark.parametrize("earner", ["search", "explore"])
def test_time_goes_to_the_stage_that_earns_and_stops_when_none_does(earner):
    schedule, patience = Schedule(), {"search": 6, "explore": 2, "policy": 2}
    while stage := schedule.choose(patience):
        saved = 10 if stage == earner and len(schedule.rounds) < 100 else 0
        schedule.rounds.append(PastRound(stage, 1, saved))
        assert len(schedule.rounds) < 120
    stages = [done.kind for done in schedule.rounds[:100]]
    assert stages.count(earner) > 85
    assert all(stages.count(stage) >= 3 for stage in patience)


def test_short_budget_searches_the_modules_that_fit(pool):
    collector = Collector(pool, Progress(), 60)
    collector.seconds = {"slow": 20.0} | dict.fromkeys("abcdefghi", 1.0)
    names, parts = list(collector.seconds), SimpleNamespace(effort=lambda own: collector.wall_seconds(own) / 20)
    for room, count in ((5, 10), (2, 9), (0.55, 4), (0.1, 0)):
        chosen = affordable_parts(names, parts, room, random.Random(0), is_first=True)
        assert (len(chosen), "slow" in chosen) == (count, count == 10)
