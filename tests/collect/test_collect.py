import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from command_line import run
from helpers import FLAGS, MARK, Sample, advised, compiled, eventually, faulty_compiler, is_gone

from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.progress import Progress
from trimtab.errors import CompileError
from trimtab.runtime.advisors import Default, Explore, Greedy, Replay, Trajectory
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.probe import locate, probe
from trimtab.runtime.process import tethered


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
@pytest.mark.parametrize("flags", [[], ["-Os"], ["-g"], ["--target=thumbv7em-none-eabi"]], ids=str)
def test_answering_the_default_gives_the_plain_object(tmp_path, compiler, flags):
    sample = Sample(tmp_path / "project", compiler, [*FLAGS, *flags])
    calls = " ^ ".join(f"emit(x + {number})" for number in range(40))  # too many to inline at any level
    sample.add("large.cc", f"int emit(int); int large(int x) {{ return {calls}; }} int user() {{ return large(1); }}")
    actions = set()
    for entry, job in zip(sample.entries, sample.requests(tmp_path / "corpus", Default(), traced=True), strict=True):
        result = compiled(job)
        actions.update(result.episode.actions.tolist())
        assert result.object_code == compiled(advised(job, inlining=None)).object_code
        if "-g" not in flags:
            run(*entry["arguments"], cwd=sample.folder)
            assert result.object_code == (sample.folder / entry["arguments"][-1]).read_bytes()
    assert actions == {0, 1}


@pytest.mark.parametrize(
    ("name", "slot"), [("clang-22", "inlining_default"), ("clang-19", "callee_basic_block_count"), ("gcc", None)]
)
def test_probe_finds_where_the_default_is(name, slot):
    assert probe(locate(name)).default_slot == slot


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_sampled_trajectory_replays_to_the_same_object(tmp_path, compiler):
    policy = Policy.load(PRETRAINED_POLICY)
    job = Sample(tmp_path / "project", compiler).requests(tmp_path / "corpus", Explore(policy, 1, epsilon=1.0))[0]
    sampled = compiled(job)
    replayed = compiled(advised(job, inlining=Replay([Trajectory(sampled.episode.actions.tolist())])))
    assert replayed.object_code == sampled.object_code
    assert not np.array_equal(sampled.episode.actions, sampled.episode.column("inlining_default"))
    assert sampled.episode.extras["logits"].shape == (len(sampled.episode), 2)


def test_workers_never_load_tensorflow(sample, tmp_path, pool):
    jobs = sample.requests(tmp_path / "corpus", Greedy(PRETRAINED_POLICY))
    assert len(Collector(pool, Progress(), 60).collect("", jobs, Budget()).answers) == 4
    workers = [child for child in psutil.Process().children() if "trimtab.collect.worker" in child.cmdline()]
    assert len(workers) == 2
    assert not any("tensorflow" in region.path for worker in workers for region in worker.memory_maps())


def faulty_jobs(tmp_path, fault):
    """Ten modules, of which the first is faulty."""
    sample = Sample(tmp_path / "project", faulty_compiler(tmp_path / "clang++", fault))
    sample.entries[0]["arguments"].insert(1, MARK)
    for number in range(6):
        sample.add(f"extra{number}.cc", f"int extra{number}() {{ return 0; }}")
    return sample.requests(tmp_path / "corpus", Default())


def hang(pids):
    """Shell code that ignores polite signals, starts a grandchild and records both process ids."""
    return f"trap '' TERM INT; sleep 600 & echo $$ $! >> {pids}; wait"


def recorded(pids):
    return [int(pid) for pid in pids.read_text().split()] if pids.exists() else []


def test_gate_kills_a_hanging_compiler_and_keeps_the_rest(tmp_path, pool):
    pids, collector = tmp_path / "pids", Collector(pool, Progress(), 600)
    jobs = faulty_jobs(tmp_path, hang(pids))
    collector.seconds = {"left/part.cc": 1.0}
    batch = collector.collect("", jobs, Budget(), gated=True)
    assert (len(batch.answers), batch.cut, collector.owed) == (9, {"left/part.cc"}, {"left/part.cc"})
    assert len(recorded(pids)) == 2
    assert eventually(lambda: all(map(is_gone, recorded(pids))))
    assert len(collector.collect("", jobs[1:], Budget()).answers) == 9


def test_module_that_was_cut_is_waited_for_next_time(tmp_path, pool):
    collector = Collector(pool, Progress(), 60)
    collector.owed = {"left/part.cc"}
    batch = collector.collect("", faulty_jobs(tmp_path, "sleep 2"), Budget(), gated=True)
    assert "left/part.cc" in batch.by_unit()
    assert "left/part.cc" not in collector.owed


def test_budget_stops_an_ungated_batch(tmp_path, pool):
    jobs = faulty_jobs(tmp_path, hang(tmp_path / "pids"))[:1]
    assert Collector(pool, Progress(), 60).collect("", jobs, Budget(time.monotonic() + 1)).cut == {"left/part.cc"}


def test_time_limit_kills_the_whole_process_tree(tmp_path):
    with pytest.raises(CompileError, match="no result after 1 s"):
        faulty_jobs(tmp_path, hang(tmp_path / "pids"))[0].run(1)
    assert len(recorded(tmp_path / "pids")) == 2
    assert eventually(lambda: all(map(is_gone, recorded(tmp_path / "pids"))))


def test_children_die_with_a_host_that_is_killed_outright(tmp_path):
    pids = tmp_path / "pids"
    code = f"from trimtab.runtime.process import run; run(['sh', '-c', {hang(pids)!r}], 600)"
    with tethered([sys.executable, "-c", code]) as host:
        assert eventually(lambda: recorded(pids))
        time.sleep(0.2)
        host.kill()
        assert eventually(lambda: all(map(is_gone, recorded(pids))))


@pytest.mark.parametrize("fault", ["exit 1", "kill -9 $PPID; exit 1"], ids=["compiler fails", "worker dies"])
def test_passing_fault_is_retried(tmp_path, pool, fault):
    collector = Collector(pool, Progress(), 60)
    jobs = faulty_jobs(tmp_path, f"if mkdir {tmp_path}/once; then {fault}; fi")
    assert len(collector.collect("", jobs, Budget()).answers) == 10
    assert Path(tmp_path, "once").exists()
    assert not collector.set_aside


def test_same_fault_twice_sets_the_module_aside(tmp_path, pool):
    collector = Collector(pool, Progress(), 60)
    jobs = faulty_jobs(tmp_path, f"echo $$ >> {tmp_path}/pids; echo 'error: no luck' >&2; exit 3")
    assert len(collector.collect("", jobs, Budget()).answers) == 9
    assert collector.set_aside == {"left/part.cc": "its compile fails: exit status 3: error: no luck"}
    assert len(recorded(tmp_path / "pids")) == 2
