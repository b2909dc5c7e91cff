"""What a person sees of `trimtab serve` in a browser, on a desktop and on a phone.

Set TESTS_SCREENSHOTS to a folder to have a picture of each page.
"""

import json
import os
import re
from pathlib import Path

import pytest
from helpers import eventually
from nights import BUILD, LONG, Nights
from playwright.sync_api import expect
from served import DESKTOP, NEVER, PATIENCE, PHONE, Served, cut_off, logged_in

pytestmark = pytest.mark.long
ENDED = "COMPLETED", "FAILED", "CRASHED", "CANCELLED"
ACCESS_LOG = {"PREFECT_SERVER_LOGGING_LEVEL": "INFO"}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    return Nights(tmp_path_factory.mktemp("ui"))


@pytest.fixture(scope="module")
def served(nights):
    with Served(nights.folder.parent, nights.folder) as started:
        started.serve(*nights.options, "--cron", NEVER, **ACCESS_LOG)
        yield started


@pytest.fixture(scope="module")
def page(served):
    with logged_in(served) as opened:
        yield opened


def each_width(page, name):
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        yield size
        if folder := os.environ.get("TESTS_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{size['width']}.png"), full_page=True)


def expect_tag(page, text):
    """A phone has room only for the button that shows them."""
    tag = page.get_by_text(text).locator("visible=true").first
    if page.viewport_size == PHONE:
        page.get_by_role("button", name=re.compile("Show . more tags")).click()
    expect(tag).to_be_in_viewport(ratio=1)
    assert tag.evaluate("tag => tag.scrollWidth <= tag.clientWidth")
    page.keyboard.press("Escape")


def follow(served, page, nights, name, **parameters):
    """Hold a run at each of its builds, and give what its page says there, as (stage, bytes saved)."""
    waiting, seen = nights.folder / "waiting", []
    (nights.folder / "step").touch()
    run = served.new_run(**parameters)
    page.goto(f"{served.address}/v2/runs/flow-run/{run}")
    while eventually(lambda: waiting.exists() or run in [one["id"] for one in served.runs(*ENDED)], PATIENCE):
        if not waiting.exists():
            break
        page.wait_for_timeout(4000)  # the run looks at its status every three seconds
        stage, left, saved, _ = served.ask("GET", f"flow_runs/{run}")["tags"]
        assert re.fullmatch(r"» at most \d+ min left", left)
        for _ in each_width(page, f"{name}-{len(seen)}"):
            for text in (stage, re.compile(r"» at most \d+ min left"), saved):
                expect_tag(page, text)
        seen.append((int(stage.split()[1][0]), int(saved.split()[1].replace(",", ""))))
        waiting.unlink()
    (nights.folder / "step").unlink()
    return run, seen


def read_the_night(served, page, nights, run, name, state, first_words):
    """The state message, the summary and report.html begin alike. Gives the page's text."""
    assert served.becomes(run, *ENDED)
    ended = served.ask("GET", f"flow_runs/{run}")["state"]
    assert (ended["type"], bool(re.match(first_words, ended["message"]))) == (state, True), ended["message"]
    wanted = {"key": {"any_": ["trimtab-summary"]}, "flow_run_id": {"any_": [run]}}
    (summary,) = served.ask("POST", "artifacts/filter", artifacts=wanted)
    page.goto(f"{served.address}/v2/artifacts/artifact/{summary['id']}")
    for _ in each_width(page, f"{name}-summary"):
        first = page.get_by_role("heading", name="Result", exact=True).locator("xpath=following-sibling::p[1]")
        expect(first).to_contain_text(re.compile(first_words))
        expect(first).to_be_in_viewport()
    page.goto((nights.workspace / "report.html").as_uri())
    for _ in each_width(page, f"{name}-report"):
        expect(page.locator("p").first).to_contain_text(re.compile(first_words))
        assert cut_off(page) == []
    text = page.locator("body").inner_text()
    page.goto(f"{served.address}/v2/runs/flow-run/{run}")
    return text


def test_a_good_night_can_be_followed_and_leads_with_its_gain(served, page, nights):
    run, seen = follow(served, page, nights, "clang")
    assert (seen[0], seen[-1][0], seen) == ((1, 0), 5, sorted(seen))
    text = read_the_night(served, page, nights, run, "good", "COMPLETED", r"This run saved [\d,]+ bytes\.")
    report = json.loads((nights.workspace / "report.json").read_text())
    saved = report["baseline_bytes"] - report["optimized_bytes"]
    assert seen[-1][1] > 0
    assert f"Result {report['result']} is in force, and saves {saved:,} bytes in all" in text
    assert BUILD in text
    for _ in each_width(page, "good"):
        expect_tag(page, f"» {saved:,} bytes saved")


def test_a_run_with_gcc_can_be_followed(served, page, nights, tmp_path):
    _, seen = follow(served, page, nights, "gcc", build="make -B CC='trimtab-cc gcc'", workspace=str(tmp_path / "gcc"))
    assert (seen[0], seen[-1][0], seen) == ((1, 0), 5, sorted(seen))
    assert seen[-1][1] > 0


def test_a_night_with_no_gain_says_so_first(served, page, nights):
    run = served.new_run(directory="")  # which means where serve was started
    text = read_the_night(served, page, nights, run, "no-gain", "COMPLETED", "Nothing new")
    assert re.search(r"Result \d is in force", text)
    for _ in each_width(page, "no-gain"):
        expect_tag(page, "» nothing new")


def test_a_failed_night_gives_its_cause_and_what_is_in_force(served, page, nights):
    nights.break_the_build()
    run = served.new_run()
    text = read_the_night(served, page, nights, run, "failed", "FAILED", "This run failed|On the unchanged build")
    nights.mend()
    assert re.search(r"Result \d is in force", served.ask("GET", f"flow_runs/{run}")["state"]["message"])
    assert re.search(rf"error: {LONG}.*Result \d is in force.*nothing new.*bytes saved", text, re.DOTALL)
    for _ in each_width(page, "failed"):
        expect(page.get_by_text("Failed", exact=True).first).to_be_in_viewport()


def test_a_withdrawal_comes_first_with_its_cause(served, page, nights):
    nights.tighten_the_check()
    text = read_the_night(
        served, page, nights, served.new_run(), "withdrawn", "FAILED", r"Result \d is withdrawn: .*check"
    )
    (nights.folder / "strict").unlink()
    assert "Rebuild from clean" in text
    for _ in each_width(page, "withdrawn"):
        expect_tag(page, "» result withdrawn")


def test_the_form_refuses_a_bad_budget_and_what_it_saves_outlasts_a_restart(served, page, nights):
    budget, save = page.get_by_label("budget (Optional)"), page.get_by_role("button", name="Save")
    for size in each_width(page, "form"):
        page.goto(f"{served.address}/v2/deployments/deployment/{served.deployment['id']}/edit")
        budget.fill("soon")
        labels = page.locator("h3:text('Parameters') ~ div label").all_inner_texts()
        assert [label.split()[0] for label in labels[:4]] == ["build", "check", "workspace", "budget"]
        save.click()
        refusal = page.get_by_text(re.compile("^'A time such as 90s")).first
        refusal.scroll_into_view_if_needed()
        assert refusal.bounding_box()["x"] < size["width"]
        assert served.deployment["parameters"]["budget"] == "1h"
    budget.fill("2h")
    expect(page.get_by_text(re.compile("^'A time such as 90s"))).to_have_count(0)

    def is_saved():
        """The UI ignores a click if its last check of the old value answers late."""
        save.evaluate_all("buttons => buttons.forEach(button => button.click())")
        return served.deployment["parameters"]["budget"] == "2h"

    assert eventually(is_saved)
    schedule = f"deployments/{served.deployment['id']}/schedules/{served.deployment['schedules'][0]['id']}"
    served.ask("PATCH", schedule, schedule={"cron": "0 3 29 2 *"})

    served.stop()
    served.serve(*nights.options, "--cron", NEVER, "--seed", "7")
    kept = [line for line in served.log.read_text().splitlines() if line.startswith("Kept")]
    assert kept == ['Kept from the UI: budget = "2h"', "Kept from the UI: the schedule"]
    now = served.deployment
    assert (now["parameters"]["budget"], now["parameters"]["seed"], now["paused"], now["tags"]) == ("2h", 7, False, [])
    assert [one["schedule"]["cron"] for one in now["schedules"]] == ["0 3 29 2 *"]

    served.stop()
    served.serve(*nights.options, "--cron", "0 4 29 2 *", "--budget", "3h", **ACCESS_LOG)
    assert 'The command line replaces budget = "2h"' in served.log.read_text()
    now = served.deployment
    assert (now["parameters"]["budget"], now["schedules"][0]["schedule"]["cron"]) == ("3h", "0 4 29 2 *")


def test_twenty_runs_with_the_ui_open_meet_no_busy_server(served, page):
    for _ in range(20):
        run = served.new_run()
        page.goto(f"{served.address}/v2/runs/flow-run/{run}")
        assert served.becomes(run, *ENDED)
        assert run in [one["id"] for one in served.runs("COMPLETED")]
    (server,) = served.processes("server")
    log = Path(f"/proc/{server.pid}/fd/1").read_text()
    statuses = re.findall(r'HTTP/1.1" (\d{3})', log)
    assert (len(statuses) > 1000, "503" in statuses, "database is locked" in log) == (True, False, False)
    assert "does not answer" not in served.log.read_text()


def test_a_pause_outlasts_a_restart_and_another_project_inherits_nothing(served, nights, tmp_path):
    deployment = f"deployments/{served.deployment['id']}"
    served.ask("PATCH", deployment, parameters=served.deployment["parameters"] | {"keep": ["main.c"]})
    served.ask("POST", f"{deployment}/pause_deployment")
    served.stop()
    served.serve(*nights.options, "--cron", NEVER)
    assert "Kept from the UI: the deployment is paused" in served.log.read_text()
    assert (served.deployment["paused"], served.deployment["parameters"]["keep"]) == (True, ["main.c"])

    served.stop()
    served.project_folder = tmp_path
    served.serve("--build", "make -B", "--workspace", "size", "--cron", NEVER)
    assert 'The command line replaces keep = ["main.c"]' in served.log.read_text()
    now = served.deployment
    assert (now["paused"], sorted(now["parameters"])) == (False, ["build", "directory", "workspace"])
