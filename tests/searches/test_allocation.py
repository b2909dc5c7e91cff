"""Eviction and priority, one compile at a time."""

import dataclasses
import random
import struct

import numpy as np
import pytest
from command_line import run
from helpers import Crowded, advised, compiled
from hypothesis import given
from hypothesis import strategies as st

from trimtab.build.units import OptimisedUnit
from trimtab.collect.episode import OPCODES, read_episodes, write_episodes
from trimtab.collect.functions import Function, Recording
from trimtab.collect.requests import Compile, Optimise
from trimtab.learning.policies import untrained_for_allocation
from trimtab.learning.trainer import Trainer
from trimtab.runtime import plugin
from trimtab.runtime.advisors import Default, Explore, Greedy, Replay, Trajectory
from trimtab.runtime.allocator import Plan
from trimtab.runtime.channel import Header, Tensor
from trimtab.runtime.probe import locate, probe
from trimtab.runtime.questions import ALLOCATION, eviction
from trimtab.runtime.questions.priority import Priority
from trimtab.searches.allocation.functions import PartSearch
from trimtab.settings.choices import Agent

BOTH = dict.fromkeys(ALLOCATION, Plan())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Crowded(tmp_path_factory.mktemp("crowded"))


@pytest.fixture(scope="module")
def busy(project):
    return project.requests(project.folder / "corpus", None)[4:]


def allocate(job, plans, **options):
    return compiled(dataclasses.replace(advised(job, allocation=plans), recording=Recording(**options)))


def episodes_of(jobs, problem, advisor, **options):
    results = (allocate(job, {problem: Plan({}, advisor)}, plugin=True, problem=problem, **options) for job in jobs)
    return [f.episode for result in results for f in result.functions.values() if f.episode]


@dataclasses.dataclass
class Always:
    choose: object

    def start(self, layout):
        return lambda observation: self.choose(layout, observation)


def test_plugins_defaults_give_the_plain_object_and_replay_without_it(busy):
    for job in busy:
        plain, echoed = compiled(job), allocate(job, BOTH, plugin=True, scored=True, opcodes=True)
        assert echoed.object_code == plain.object_code
        assert sum("eviction" in function.trajectories for function in echoed.functions.values()) == 3
        replays = {
            problem: Plan(
                {n: Replay([f.trajectories[problem]]) for n, f in echoed.functions.items() if problem in f.trajectories}
            )
            for problem in ALLOCATION
        }
        assert allocate(job, replays).object_code == plain.object_code


def test_two_halves_of_a_compile_make_the_whole(busy, tmp_path):
    whole = advised(busy[0], inlining=Default())
    (tmp_path / "half.bc").write_bytes(compiled(Optimise(whole.unit, whole.advice)))
    second = Compile(OptimisedUnit.of(whole.unit, tmp_path / "half.bc"))
    assert compiled(second).object_code == compiled(whole).object_code


def test_opcodes_are_those_of_clangs_candidates(busy, tmp_path):
    write_episodes(tmp_path / "traces.parquet", episodes_of(busy, "eviction", Default(), opcodes=True))
    episodes = read_episodes(tmp_path / "traces.parquet")
    assert len({episode.identifier for episode in episodes}) == 9
    for episode in episodes:
        counts = np.array([[len(names.split()) for names in step.split(";")] for step in episode.extras[OPCODES]])
        np.testing.assert_array_equal(counts > 0, episode.column("nr_defs_and_uses") > 0)
    assert "COPY" in episodes[0].extras[OPCODES][0]


@pytest.mark.parametrize("problem", ALLOCATION)
def test_wild_advice_still_gives_a_working_program(project, tmp_path, problem):
    chance, printed = random.Random(0), project.build()[1]
    wild = Always(lambda *_: chance.choice([float("nan"), float("inf"), -1, 33, 1e30, 2.5, *range(33)]))
    for number, job in enumerate(project.requests(tmp_path / "corpus", None)):
        (tmp_path / f"{number}.o").write_bytes(allocate(job, {problem: Plan({}, wild)}).object_code)
    run("clang++-22", *tmp_path.glob("*.o"), "-o", tmp_path / "program").check_returncode()
    assert run(tmp_path / "program").stdout == printed


def test_endless_evictions_are_bounded(busy, monkeypatch):
    def decisions():
        eager = Plan({}, Always(lambda layout, observation: layout.legal(observation)[0]))
        return max(
            len(f.trajectories["eviction"].actions) for f in allocate(busy[0], {"eviction": eager}).functions.values()
        )

    unbounded = decisions()
    monkeypatch.setattr(eviction, "MOST_EVICTIONS", 20)
    assert decisions() < unbounded / 2


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(0, 32767)), min_size=2, max_size=2, unique=True))
def test_advice_keeps_the_order_of_llvms_priorities(pairs):
    layout = Priority(Header((Tensor("li_size", "q", 1, 0), Tensor("stage", "q", 1, 8)), 16))
    priorities = sorted(rank << 24 | size for rank, size in pairs)
    low, high = (struct.unpack("f", layout.advice(layout.default(bytes(16) + b"%d" % p)))[0] for p in priorities)
    assert int(low) < int(high) < 2**32


def test_remarks_follow_llvms_score(busy):
    by_plugin, by_remarks = (
        [
            f.score
            for job in busy
            for n, f in sorted(allocate(job, {}, plugin=has, scored=True).functions.items())
            if "busy" in n
        ]
        for has in (True, False)
    )
    assert np.corrcoef(by_plugin, by_remarks)[0, 1] > 0.8


def test_search_keeps_each_functions_best_and_no_score_excuses_growth():
    search = PartSearch({"f": Function(100, 50.0), "g": Function(40, 10.0)})
    search.take(search.own)
    assert search.take({"f": Function(101, 1.0), "g": Function(40, 5.0)}) == {"g": 0.5}
    assert search.take({"f": Function(100, 50.0), "g": Function(30, 6.0)}) == {}
    assert [(best.size, best.score) for best in search.best.values()] == [(100, 50.0), (40, 5.0)]


def test_stale_trajectory_is_made_legal(busy):
    stale = Plan({}, Replay([Trajectory([31] * 10_000)]))
    actions = [
        a for f in allocate(busy[0], {"eviction": stale}).functions.values() for a in f.trajectories["eviction"].actions
    ]
    assert actions
    assert 31 not in actions  # x86-64 has half as many registers


@pytest.mark.parametrize(("problem", "agents"), [("eviction", [Agent.PPO, Agent.DQN]), ("priority", [Agent.PPO])])
@pytest.mark.long
def test_agents_train_on_real_episodes_and_numpy_agrees(busy, tmp_path, problem, agents):
    layout, shown = ALLOCATION[problem], episodes_of(busy, problem, Default())
    shown = [dataclasses.replace(episode, actions=layout.teach(episode.actions)) for episode in shown]
    trainer = Trainer(tmp_path, untrained_for_allocation(problem, shown, 0), problem)
    first = trainer.train(Agent.BC, shown, 5)
    assert trainer.train(Agent.BC, shown, 100) < first
    for agent in agents:
        before = trainer.body.export()
        sampled = episodes_of(busy[:1], problem, Explore(before, 1, 0.05 if agent is Agent.DQN else None))
        trainer.train(agent, [dataclasses.replace(e, reward=n % 2) for n, e in enumerate(sampled)], 3)
        assert trainer.body.export().identity != before.identity
    played = episodes_of(busy[:1], problem, Greedy(trainer.body.export()))[0]
    expected = trainer.body.distribution({name: played.column(name) for name in played.features}).mode()
    np.testing.assert_allclose(played.actions, expected, atol=1e-3)


def test_plugin_that_changes_the_object_is_refused(tmp_path, monkeypatch):
    compiler = probe(locate("clang-22"))
    wrong = plugin.SOURCE.read_text().replace("Default->getPriority(Range)", "Range.reg().virtRegIndex()")
    (tmp_path / "plugin.cpp").write_text(wrong)
    monkeypatch.setattr(plugin, "SOURCE", tmp_path / "plugin.cpp")
    with pytest.raises(plugin.NoPlugin, match="self-test"):
        plugin.plugin_for.__wrapped__(compiler)
    assert plugin.describe(compiler).startswith("to be built")
