"""A real Dask scheduler and two workers on loopback, each in a folder of its own."""

import contextlib
import dataclasses
import json
import subprocess

import pytest
from command_line import run
from distributed import Client
from helpers import MARK, Sample, compiled, eventually, faulty_compiler, free_port, is_gone
from whole_builds import Whole

from benchmarks.generated import generate
from trimtab.collect.budget import Budget
from trimtab.collect.cluster import Cluster
from trimtab.collect.collector import Collector
from trimtab.collect.progress import Progress
from trimtab.errors import UserError
from trimtab.runtime.advisors import Default
from trimtab.runtime.process import tethered


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, a client, and the workers' processes."""
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(tethered(["dask", "scheduler", "--port", str(port), *local], **quiet))
        argv = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", ".", *local]
        workers = [stack.enter_context(tethered(argv, cwd=tmp_path_factory.mktemp("worker"), **quiet)) for _ in "ab"]
        client = stack.enter_context(Client(address, timeout=120))
        client.wait_for_workers(2, 120)
        yield address, client, workers


def test_a_worker_keeps_the_modules_that_it_was_sent(dask, sample, tmp_path):
    """Each of the two asks once, or again if the other has stolen the task that had the files."""
    jobs = sample.requests(tmp_path / "corpus", Default())
    with contextlib.closing(Cluster(dask[1], [jobs[0].unit.compiler], None)) as cluster:
        for _ in range(6):
            results = Collector(cluster, Progress(), 60).collect("", jobs, Budget()).answers
    assert [results[job].object_code for job in jobs] == [compiled(job).object_code for job in jobs]
    assert len(jobs) <= len(cluster.sent) <= 3 * len(jobs)


@pytest.mark.parametrize("compiler", [pytest.param("clang++-22", marks=pytest.mark.long), "g++"])
def test_the_trials_of_a_link_and_of_gccs_files_travel(dask, tmp_path, server, compiler):
    project = Whole(tmp_path, f"make -B CXX='trimtab-cc {compiler}' FLAGS=-O2", server=server)
    project.denied.remove("code-generation")
    received = sum(dask[1].run(lambda dask_worker: dask_worker.state.executed_count).values())
    report = project.night("--scheduler", dask[0], "--problem", "passes")
    assert (report["optimized_bytes"] < report["options_bytes"], report["notes"]) == (True, [])
    executed = sum(dask[1].run(lambda dask_worker: dask_worker.state.executed_count).values()) - received
    assert executed >= sum(done["compiles"] for done in report["rounds"] if done["problem"] != "link-options") > 0


def test_worker_with_another_compiler_is_refused(dask, sample, tmp_path):
    other = dataclasses.replace(
        sample.requests(tmp_path / "corpus", Default())[0].unit.compiler, identity="another build"
    )
    with pytest.raises(UserError, match="very same clang"):
        Cluster(dask[1], [other], None)


def test_gate_stops_a_remote_straggler(dask, tmp_path):
    pids = tmp_path / "pids"
    sample = Sample(tmp_path / "project", faulty_compiler(tmp_path / "clang++", f"echo $$ > {pids}; exec sleep 600"))
    sample.entries[0]["arguments"].insert(1, MARK)
    for number in range(6):
        sample.add(f"extra{number}.cc", f"int extra{number}() {{ return 0; }}")
    jobs = sample.requests(tmp_path / "corpus", Default())
    with contextlib.closing(Cluster(dask[1], [jobs[0].unit.compiler], None)) as cluster:
        collector = Collector(cluster, Progress(), 60)
        collector.seconds = {"left/part.cc": 1.0}
        assert "left/part.cc" in collector.collect("", jobs, Budget(), gated=True).cut
        assert eventually(lambda: is_gone(int(pids.read_text())), seconds=3)


@pytest.mark.long
def test_run_survives_the_loss_of_a_worker(dask, tmp_path, server, monkeypatch):
    address, client, workers = dask
    monkeypatch.setenv("PREFECT_API_URL", server["PREFECT_API_URL"])
    options = ["--workspace", str(tmp_path / "workspace"), "--rounds", "1", "--scheduler", address, "--json"]
    argv = ["trimtab", "optimize", *generate(tmp_path / "source", 30), *options]
    with tethered(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as optimize:
        assert any(line.startswith(b"Round 1") for line in optimize.stderr)
        assert eventually(lambda: all(client.processing().values()))
        workers[0].kill()
        report = json.loads(optimize.communicate()[0])
    assert (report["check"], report["skipped"]) == ("passed", [])
    assert report["rounds"][1]["saved_bytes"] > 0
    assert report["optimized_bytes"] < report["baseline_bytes"]


def test_scheduler_that_is_not_there(sample, tmp_path, server):
    options = ("--workspace", tmp_path / "workspace", "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    done = run("trimtab", "optimize", sample.folder, *options, **server)
    assert done.returncode == 2
    assert "Cannot reach the Dask scheduler" in done.stderr
