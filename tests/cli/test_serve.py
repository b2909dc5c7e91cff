"""`trimtab serve`: its schedule and UI, and what becomes of a run when it is stopped or the server goes away."""

import http.server
import json
import shutil
import signal
import threading

import httpx
import pytest
from command_line import ran, run
from helpers import eventually
from playwright.sync_api import expect
from scenarios import TEMPLATES, Project
from served import NEVER, PATIENCE, Served, logged_in

from trimtab.cli.private import CLIENT_PASSWORD

# The check waits for as long as a file is there, which holds a run for as long as a test needs.
HOLD = "if [ -e hold ]; then touch waiting; while [ -e hold ]; do sleep 0.2; done; rm waiting; fi"
CHECK = f"env > environment; {HOLD}; {{output}}"


class ServedSource(Served):
    def __init__(self, folder, chosen_password=None):
        self.project = Project(folder, "clang++-22 -Oz -ffunction-sections", TEMPLATES)
        super().__init__(folder, self.project.folder, chosen_password)
        (self.project.folder / "flows").mkdir()
        (self.project.folder / "flows" / "__init__.py").write_text(
            "raise SystemExit('a file of the project was imported')"
        )

    def start(self, cron):
        commands = "--link", "clang++-22 {objects} -Wl,--gc-sections -o {output}", "--check", CHECK
        self.serve(".", *commands, "--workspace", "../workspace", "--budget", "1h", "--rounds", "1", "--cron", cron)

    def held_run(self):
        (self.project.folder / "waiting").unlink(missing_ok=True)
        (self.project.folder / "hold").touch()
        started = self.new_run()
        assert eventually((self.project.folder / "waiting").exists, PATIENCE), self.ask("GET", f"flow_runs/{started}")
        return started


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ServedSource(tmp_path_factory.mktemp("served")) as started:
        started.start("* * * * *")
        yield started


@pytest.mark.long
def test_run_comes_on_schedule_and_shows_its_summary(served):
    assert eventually(lambda: served.runs("RUNNING", "COMPLETED"), PATIENCE)
    schedule = f"deployments/{served.deployment['id']}/schedules/{served.deployment['schedules'][0]['id']}"
    httpx.delete(f"{served.api}/{schedule}", auth=served.login).raise_for_status()
    assert eventually(lambda: served.runs("COMPLETED"), PATIENCE)
    (scheduled,) = served.runs("COMPLETED")
    assert scheduled["auto_scheduled"]
    assert scheduled["state"]["message"].startswith("This run saved")
    assert all(
        field.get("description") for field in served.deployment["parameter_openapi_schema"]["properties"].values()
    )

    def events():
        found = served.ask("POST", "events/filter", filter={"event": {"prefix": ["trimtab."]}})
        return [event["event"] for event in found["events"]]

    assert eventually(lambda: events() == ["trimtab.published"])
    (summary,) = served.ask("POST", "artifacts/filter", artifacts={"key": {"any_": ["trimtab-summary"]}})
    baseline = json.loads((served.project.workspace / "report.json").read_text())["baseline_bytes"]
    with logged_in(served) as page:
        page.goto(f"http://127.0.0.1:{served.port}/artifacts/artifact/{summary['id']}")
        expect(page.get_by_role("cell", name=f"{baseline:,}").first).to_be_visible(timeout=120_000)


@pytest.mark.long
def test_printed_command_starts_a_run_whose_check_is_not_told_the_password(served):
    (served.project.folder / "environment").unlink(missing_ok=True)
    command = served.log.read_text().partition("To run it now: ")[2].splitlines()[0]
    ran("sh", "-c", f"{command} --watch --watch-interval 1")
    assert served.password not in (served.project.folder / "environment").read_text() + served.log.read_text()
    assert not [process for process in served.processes("server") if served.password in " ".join(process.cmdline())]


@pytest.mark.long
def test_run_on_a_temporary_server_shows_in_the_ui_and_hides_the_password_too(served, sample, tmp_path):
    options = ["--workspace", tmp_path / "workspace", "--rounds", "1", "--agent", "bc", "--json"]
    options += ["--link", sample.link, "--check", f"env > {tmp_path}/environment; {{output}}"]
    done = run("trimtab", "optimize", sample.folder, *options, PREFECT_HOME=served.home, **{CLIENT_PASSWORD: ""})
    assert done.returncode == 0, done.stderr
    (found,) = [found for found in served.runs("COMPLETED") if found["name"] == json.loads(done.stdout)["run"]]
    assert served.ask("POST", "task_runs/filter", flow_runs={"id": {"any_": [found["id"]]}})
    assert served.ask("POST", "logs/filter", logs={"flow_run_id": {"any_": [found["id"]]}})
    assert served.password not in (tmp_path / "environment").read_text() + done.stdout + done.stderr


@pytest.mark.long
def test_second_run_gives_way_and_a_cancelled_one_takes_its_processes_along(served):
    first = served.held_run()
    assert served.becomes(served.new_run(), "CANCELLED")
    served.ask("POST", f"flow_runs/{first}/set_state", state={"type": "CANCELLING"})
    assert served.becomes(first, "CANCELLED")
    assert eventually(lambda: not served.processes("prefect.engine") and not served.processes("/bin/sh"))


@pytest.mark.long
def test_run_publishes_while_the_server_is_away_and_a_dead_server_comes_back(served):
    shutil.rmtree(served.project.workspace, ignore_errors=True)
    held, (server,) = served.held_run(), served.processes("server")
    assert served.ask("GET", f"flow_runs/{held}")["state"]["state_details"]["deployment_concurrency_lease_id"] is None
    served.process.send_signal(signal.SIGSTOP)  # or it would replace the server at once
    server.kill()
    (served.project.folder / "hold").unlink()
    assert eventually((served.project.workspace / "report.json").exists, PATIENCE)
    assert (served.project.workspace / "published" / "current").exists()
    served.process.send_signal(signal.SIGCONT)
    assert served.becomes(held, "COMPLETED")


@pytest.mark.long
def test_killed_run_is_crashed_and_ctrl_c_cancels_and_the_next_start_goes_on(served):
    killed = served.held_run()
    served.processes("prefect.engine")[0].kill()
    assert served.becomes(killed, "CRASHED")
    assert [tag.split("-")[0] for tag in served.ask("GET", f"flow_runs/{killed}")["tags"]] == ["workspace"]

    stopped = served.held_run()
    served.stop()
    (served.project.folder / "hold").unlink()
    served.start(NEVER)
    assert served.becomes(stopped, "CANCELLED")
    assert served.becomes(served.new_run(), "COMPLETED")
    assert served.runs("RUNNING", "PENDING") == []


@pytest.mark.long
def test_an_automation_acts_on_a_published_result(served):
    trigger = {"type": "event", "expect": ["trimtab.published"], "posture": "Reactive", "threshold": 1, "within": 0}
    action = {"type": "pause-deployment", "source": "selected", "deployment_id": served.deployment["id"]}
    assert served.ask("POST", "automations/", name="on a new result", trigger=trigger, actions=[action])
    shutil.rmtree(served.project.workspace, ignore_errors=True)
    assert not served.ask("GET", f"deployments/{served.deployment['id']}")["paused"]
    assert served.becomes(served.new_run(), "COMPLETED")
    assert eventually(lambda: served.ask("GET", f"deployments/{served.deployment['id']}")["paused"], PATIENCE)


@pytest.mark.long
def test_password_of_the_users_settings_stands(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "admin:secret")
    with ServedSource(tmp_path, "admin:secret") as guarded:
        guarded.start(NEVER)
        assert httpx.post(f"{guarded.api}/flow_runs/filter").status_code == 401
        assert guarded.becomes(guarded.new_run(), "COMPLETED")
        assert "admin:secret" not in (guarded.project.folder / "environment").read_text() + guarded.log.read_text()
        with logged_in(guarded, "localhost") as page:
            assert "login" not in page.url


def test_bad_schedule_is_refused(sample, tmp_path):
    done = run("trimtab", "serve", sample.folder, "--workspace", tmp_path / "workspace", "--cron", "nightly")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "not a cron expression" in done.stderr


def test_server_that_is_busy_at_the_start_is_asked_again_and_then_named(sample, tmp_path):
    refused = []

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_health_check = self.path.endswith("/health")
            refused.extend([] if is_health_check else [self.path])
            self.send_response(200 if is_health_check else 503)
            self.send_header("Retry-After", "0")
            self.end_headers()

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Busy) as busy:
        threading.Thread(target=busy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{busy.server_port}/api"
        done = run("trimtab", "serve", sample.folder, "--workspace", tmp_path / "workspace", PREFECT_API_URL=address)
        busy.shutdown()
    assert refused[-6:] == refused[-1:] * 6  # once, and Prefect's five retries
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert f"{address} did not take the deployment" in done.stderr
