"""The whole flow, through the command line and a real Prefect server."""

import json
import re

import httpx
import pytest
from command_line import run, trimtab
from helpers import MARK, ROOT, Sample, checked, eventually, faulty_compiler, optimize, snapshot

from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.process import tethered
from trimtab.runtime.published import CURRENT
from trimtab.workspace.problem_files import ProblemFiles


def task_names(server, workspace, state):
    """Of the tasks that ended so, in the last run on a workspace."""
    api = server["PREFECT_API_URL"]
    runs = httpx.post(f"{api}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()
    flow_run = next(one["id"] for one in runs if one["parameters"].get("workspace") == str(workspace))
    wanted = {"flow_runs": {"id": {"any_": [flow_run]}}, "task_runs": {"state": {"type": {"any_": [state]}}}}
    names = (task["name"] for task in httpx.post(f"{api}/task_runs/filter", json=wanted).json())
    return {"compile and collect" if ", shard" in name else re.sub(r" (after|of|for) .*", "", name) for name in names}


@pytest.mark.long
def test_training_that_fails_shows_as_failed_and_the_run_goes_on(sample, tmp_path, server):
    (tmp_path / "tensorflow.py").write_text("raise ImportError('planted')")
    options = "--agent", "bc"
    report = optimize(sample, tmp_path / "workspace", *options, rounds=2, server=server | {"PYTHONPATH": tmp_path})
    assert (report["published"], "Training failed (ImportError: planted)" in report["notes"][0]) == (True, True)
    assert eventually(lambda: task_names(server, tmp_path / "workspace", "FAILED") == {"train"})


@pytest.mark.long
def test_nights_on_one_workspace(sample, tmp_path, server):
    sample.add("start.s", '.section .note.GNU-stack,"",@progbits\n', "-Qunused-arguments")
    sample.write("tasks.py", "raise SystemExit('a file of the project was imported')")
    workspace, options, (plain, printed) = tmp_path / "work space", checked(sample), sample.build()

    first = optimize(sample, workspace, *options, "--start", "scratch", rounds=3, server=server)
    assert (first["modules"], first["measured"], first["check"], first["published"]) == (4, "linked", "passed", True)
    assert [skipped["module"] for skipped in first["skipped"]] == ["start.s"]
    assert first["optimized_bytes"] < first["baseline_bytes"] == plain
    assert first["optimized_bytes"] <= first["policy_bytes"]
    assert [done["stage"] for done in first["rounds"]][:3] == ["start", "search", "explore"]
    assert first["notes"] == []
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace) == (first["optimized_bytes"], printed)
    assert len((workspace / "best.csv").read_text().splitlines()) == 4
    assert list(workspace.glob("episodes/*.parquet"))
    assert list(workspace.glob("tensorboard/events*"))
    assert "tensorflow" not in first["progress"].lower()
    wanted = {"train", "compile and collect", "dataset", "merge best trajectories", "sink CSV", "evaluate", "publish"}
    assert eventually(lambda: wanted <= task_names(server, workspace, "COMPLETED")), task_names(
        server, workspace, "COMPLETED"
    )

    second = optimize(sample, workspace, *options, "--agent", "bc", rounds=100)
    assert second["optimized_bytes"] <= first["optimized_bytes"]
    assert "policy" in [done["stage"] for done in second["rounds"]]
    assert len(second["rounds"]) < 100
    assert second["rounds"][0]["compiles"] == 0
    assert "Baseline:" not in second["progress"]

    sample.write("left/part.cc", '#include "sample.h"\nint left(int x) { return once<7>(x) + both<1>(x); }')
    third = optimize(sample, workspace, *checked(sample))
    assert "Baseline: 1 to compile" in third["progress"]
    assert "Default traces: 1 to compile" in third["progress"]
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace)[0] == third["optimized_bytes"]

    before = snapshot(workspace)
    sample.write("emit.cc", "int emit(int x) { return x; }")
    done = trimtab("optimize", sample.folder, "--workspace", workspace, *options)
    page = {workspace / "report.html": (workspace / "report.html").read_bytes()}
    assert (done.returncode, snapshot(workspace)) == (2, before | page)
    assert "--check command exited with status 1" in done.stderr


@pytest.mark.long
def test_temporary_server_clang_19_and_an_estimate(tmp_path):
    sample = Sample(tmp_path / "project", "clang++-19")
    options = "--workspace", tmp_path / "workspace", "--rounds", "1", "--json"
    report = json.loads(run("trimtab", "optimize", sample.folder, *options).stdout)
    assert report["notes"] == []
    assert (report["measured"], report["check"]) == ("estimated", "none")
    saved = sample.build()[0] - sample.build("trimtab-cc", TRIMTAB_WORKSPACE=tmp_path / "workspace")[0]
    assert report["baseline_bytes"] - report["optimized_bytes"] == pytest.approx(saved, rel=0.2)
    assert saved > 0


def test_program_that_fails_the_check_is_not_published(sample, tmp_path, server):
    plain, check = sample.build(), "cmp {output} program"
    report = optimize(sample, tmp_path / "workspace", "--link", sample.link, "--check", check, server=server)
    assert report["optimized_bytes"] == report["baseline_bytes"]
    assert "Rejected the best trajectories" in report["notes"][0]
    assert not (tmp_path / "workspace" / CURRENT).exists()
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=tmp_path / "workspace") == plain

    def causes():
        wanted = {"resource": {"id": [f"trimtab.workspace.{tmp_path / 'workspace'}"]}}
        events = httpx.post(f"{server['PREFECT_API_URL']}/events/filter", json={"filter": wanted}).json()["events"]
        return {(event["event"], event["payload"]["cause"][:19]) for event in events}

    assert eventually(lambda: causes() == {("trimtab.check-failed", "the --check command")})


@pytest.mark.long
def test_faulty_modules_cost_only_themselves(tmp_path, server):
    """One module crashes the compiler when advised, one needs the build tree, and the check guards a third."""
    sample = Sample(tmp_path / "project", faulty_compiler(tmp_path / "clang++", "echo 'error: crashed' >&2; exit 70"))
    sample.entries[3]["arguments"].insert(1, MARK)
    sample.write("blob", "data")
    sample.add("blob.cc", 'asm(".section .rodata; .incbin \\"blob\\"");')
    plain, check = sample.build()[0], "grep -q _Z4onceILi1EEii {output}"
    report = optimize(sample, tmp_path / "workspace", "--link", sample.link, "--check", check, server=server)
    assert eventually(lambda: task_names(server, tmp_path / "workspace", "FAILED") == {"compile and collect"})
    reasons = {skipped["module"]: skipped["reason"] for skipped in report["skipped"]}
    assert reasons.keys() == {"main.cc", "blob.cc"}
    assert reasons["main.cc"] == "its compile fails: exit status 70: error: crashed"
    repeated = run("sh", "-c", report["reproduce"]["main.cc"])
    assert (repeated.returncode, "error: crashed" in repeated.stdout) == (1, True)
    assert "error: crashed" in (tmp_path / "workspace" / "report.html").read_text()
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=tmp_path / "workspace")[0] == report["optimized_bytes"] < plain
    assert b"_Z4onceILi1EEii" in (sample.folder / "program").read_bytes()


@pytest.mark.long
def test_one_workspace_trains_on_several_corpora(tmp_path, server):
    sources = [Sample(tmp_path / name / "build").folder for name in ("one", "two")]
    workspace = ProblemFiles(tmp_path / "workspace")
    done = run("trimtab", "train", *sources, "--workspace", workspace.folder, "--rounds", "1", **server)
    assert done.returncode == 0, done.stderr
    assert Policy.load(workspace.latest_policy).trained_on[-2:] == ("one-build", "two-build")
    assert len(list(workspace.lessons.glob("corpus-*"))) == 2


def test_nightly_deployment_runs_on_a_worker(sample, tmp_path, server, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", server["PREFECT_API_URL"])
    run("prefect", "work-pool", "create", "trimtab", "--type", "process").check_returncode()
    run("prefect", "--no-prompt", "deploy", "--all", cwd=ROOT).check_returncode()
    deployment = httpx.get(f"{server['PREFECT_API_URL']}/deployments/name/optimize/nightly").json()
    assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    # The schedule must not start the demo if this test happens to run at that hour.
    httpx.post(f"{server['PREFECT_API_URL']}/deployments/{deployment['id']}/pause_deployment").raise_for_status()
    assert httpx.get(f"{server['PREFECT_API_URL']}/deployments/name/pretrain-encoder/on-demand").is_success
    assert httpx.get(f"{server['PREFECT_API_URL']}/deployments/name/tune-flags/on-demand").is_success
    creating = f"{server['PREFECT_API_URL']}/deployments/{deployment['id']}/create_flow_run"
    refused = httpx.post(creating, json={"parameters": {"budget": "5"}})
    assert (refused.is_client_error, "budget" in refused.text) == (True, True)
    given = {"source": str(sample.folder), "workspace": "nightly", "rounds": 1, "link": sample.link}
    (tmp_path / "tasks.py").write_text("raise SystemExit('a file of the project was imported')")
    with tethered(["prefect", "worker", "start", "--pool", "trimtab"], cwd=tmp_path):
        done = run("prefect", "deployment", "run", "optimize/nightly", "--params", json.dumps(given), "--watch")
    assert done.returncode == 0, done.stdout
    report = json.loads((tmp_path / "nightly" / "report.json").read_text())
    assert report["optimized_bytes"] < report["baseline_bytes"]
