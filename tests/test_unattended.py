"""`trimtab serve`, the UI, and runs that are broken off."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys

import httpx
import psutil
import pytest
from helpers import eventually, free_port, run
from playwright.sync_api import expect, sync_playwright

from benchmarks.faults import break_once, marked
from benchmarks.generated import generate
from trimtab.toolchain.process import tethered


def runs(api, state):
    wanted = {"flow_runs": {"state": {"type": {"any_": [state]}}}}
    with contextlib.suppress(httpx.TransportError):
        return httpx.post(f"{api}/flow_runs/filter", json=wanted).json()
    return []


def is_running(mark, word):
    for process in marked(mark):
        with contextlib.suppress(psutil.Error):
            if word in process.cmdline():
                return True
    return False


def test_serve_runs_on_schedule_shows_the_summary_and_stops_everything(tmp_path):
    port, workspace = free_port(), tmp_path / "workspace"
    api, mark = f"http://127.0.0.1:{port}/api", f"serve-{port}"
    options = ["--workspace", workspace.name, "--rounds", "1", "--cron", "* * * * *", "--port", str(port)]
    environment = os.environ | {"TRIMTAB_FAULT_MARK": mark, "PREFECT_HOME": str(tmp_path / "prefect")}
    argv = ["trimtab", "serve", *generate(tmp_path / "source", 12), *options]
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows" / "__init__.py").write_text("raise SystemExit('a file of the project was imported')")
    with tethered(argv, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL) as serve:
        assert eventually(lambda: runs(api, "COMPLETED"), seconds=300)
        scheduled = runs(api, "COMPLETED")[0]
        assert scheduled["auto_scheduled"]
        assert scheduled["state"]["message"].startswith("Published a result")
        deployment = httpx.get(f"{api}/deployments/name/optimize/nightly").json()
        httpx.post(f"{api}/deployments/{deployment['id']}/pause_deployment").raise_for_status()
        form = deployment["parameter_openapi_schema"]["properties"]
        assert all(field.get("description") for field in form.values())

        events = httpx.post(f"{api}/events/filter", json={"filter": {"event": {"prefix": ["trimtab."]}}}).json()
        assert [event["event"] for event in events["events"]] == ["trimtab.published"]
        (summary, *_) = httpx.post(
            f"{api}/artifacts/filter", json={"artifacts": {"key": {"any_": ["trimtab-summary"]}}}
        ).json()
        baseline = json.loads((workspace / "report.json").read_text())["baseline_bytes"]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.route(lambda url: "127.0.0.1" not in url, lambda route: route.abort())
            page.goto(f"http://127.0.0.1:{port}/artifacts/artifact/{summary['id']}")
            expect(page.get_by_role("cell", name=f"{baseline:,}").first).to_be_visible(timeout=60_000)

        assert eventually(lambda: not runs(api, "RUNNING") and not runs(api, "PENDING"), seconds=120)
        slow = {"parameters": {"check": "sleep 600"}}
        started = httpx.post(f"{api}/deployments/{deployment['id']}/create_flow_run", json=slow).json()
        assert eventually(lambda: is_running(mark, "sleep"), seconds=120)
        httpx.post(f"{api}/flow_runs/{started['id']}/set_state", json={"state": {"type": "CANCELLING"}})
        assert eventually(lambda: started["id"] in [found["id"] for found in runs(api, "CANCELLED")], seconds=120)
        assert eventually(lambda: not is_running(mark, "trimtab.collect.worker") and not is_running(mark, "sleep"))

        serve.send_signal(signal.SIGINT)
        assert serve.wait(60) == 0
        assert eventually(lambda: not marked(mark))


def test_serve_refuses_a_bad_schedule(sample, tmp_path):
    done = run("trimtab", "serve", sample.folder, "--workspace", tmp_path / "workspace", "--cron", "nightly")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "not a cron expression" in done.stderr


@pytest.mark.parametrize(("fault", "moment"), [("SIGKILL", 6), ("SIGINT", 4), ("full disk", 5)])
def test_broken_run_leaves_nothing_behind_and_the_next_goes_on(tmp_path, server, fault, moment):
    assert break_once(tmp_path, fault, moment, server["PREFECT_API_URL"]) == []


def test_run_that_does_not_stop_on_a_signal_is_ended():
    stuck = """import signal, time, flows.local
signal.signal(signal.SIGTERM, lambda *_: None)
flows.local.exit_soon_after_a_signal(0.1)
signal.raise_signal(signal.SIGTERM)
time.sleep(60)"""
    assert run(sys.executable, "-c", stuck).returncode == 128 + signal.SIGTERM
