"""The summary, in the terminal, in Prefect and in report.html."""

import html
import json
import re
import shutil

import httpx
import pytest
from command_line import trimtab
from helpers import Sample, checked, eventually
from markdown_it import MarkdownIt
from served import PHONE, browser_page, cut_off

from trimtab.report.history import Night, comparable
from trimtab.report.pages import Part, html_page
from trimtab.report.sections import ReportSection
from trimtab.searches.sampling import reward_facts


def night(sample, workspace, server, *options):
    ending = "--budget", "1h", "--rounds", "1", "--agent", "bc"
    return trimtab("optimize", ".", "--workspace", workspace, *ending, *options, cwd=sample.folder, server=server)


@pytest.fixture(scope="module")
def first_night(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("report")
    sample = Sample(folder / "project")
    sample.add("start.s", '.section .note.GNU-stack,"",@progbits\n', "-Qunused-arguments", f"-DLONG={'x' * 300}")
    done = night(sample, folder / "workspace", server, *checked(sample))
    assert done.returncode == 0, done.stderr
    return sample, folder / "workspace", done


def of_run(server, name, kind):
    """The artifacts or the logs of a flow run."""
    api = server["PREFECT_API_URL"]
    (found,) = httpx.post(f"{api}/flow_runs/filter", json={"flow_runs": {"name": {"any_": [name]}}}).json()
    return httpx.post(f"{api}/{kind}/filter", json={kind: {"flow_run_id": {"any_": [found["id"]]}}}).json()


def test_one_summary_is_in_all_three_places_and_training_is_apart(first_night, server):
    _, workspace, done = first_night
    report, page = json.loads((workspace / "report.json").read_text()), (workspace / "report.html").read_text()
    artifacts = {one["key"]: one for one in of_run(server, report["run"], "artifacts")}
    assert artifacts.keys() == {"trimtab-progress", "trimtab-summary", "trimtab-training"}
    saved = report["baseline_bytes"] - report["optimized_bytes"]
    wanted = (
        f"This is run {report['run']} of {report['finished'][:10]}",
        f"This run saved {saved:,} bytes.",
        f"Result 1 is in force, and saves {saved:,} bytes in all",
        f"{report['optimized_bytes']:,}",
        *("It passed the check", "What earned the bytes", "The modules that shrank most", "start.s"),
    )
    summary_on_the_page, _ = page.split("<h2>Training</h2>")
    for shown in (done.stdout, MarkdownIt().render(artifacts["trimtab-summary"]["data"]), summary_on_the_page):
        assert [text for text in wanted if text not in html.unescape(shown)] == []
        assert "held-out" not in shown


def test_progress_belongs_to_no_task_and_the_log_says_how_long_is_left(first_night, server):
    name = json.loads((first_night[1] / "report.json").read_text())["run"]
    (progress,) = (one for one in of_run(server, name, "artifacts") if one["type"] == "progress")
    assert (progress["data"], progress["task_run_id"]) == (100, None)
    assert eventually(lambda: any("min left" in line["message"] for line in of_run(server, name, "logs")))
    assert not [line for line in of_run(server, name, "logs") if line["message"] == "Finished in state Completed()"]


def test_the_page_fits_a_phone_and_breaks_no_number(first_night):
    lines_of_each = """cells => cells.map(cell => {
        const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length })"""
    with browser_page() as page:
        page.set_viewport_size(PHONE)
        page.goto((first_night[1] / "report.html").as_uri())
        assert cut_off(page) == []
        assert set(page.locator("td", has_text=re.compile(r"^[-+\d,.%]+$")).evaluate_all(lines_of_each)) == {1}


def test_a_failed_night_says_so_on_the_page_and_logs_no_traceback(first_night, tmp_path, server):
    sample, workspace = first_night[0], shutil.copytree(first_night[1], tmp_path / "workspace", symlinks=True)
    assert night(sample, workspace, server, "--link", sample.link, "--check", "false {output}").returncode == 2
    page = (workspace / "report.html").read_text()
    assert ("It passed the check" in page, "--check command exited with status 1" in page) == (False, True)
    assert re.search(r"This run failed.*Result 1 is in force.*bytes saved", page, re.DOTALL)
    name = re.search(r"This is run (\S+) of \d{4}-\d\d-\d\d", page)[1]
    (summary,) = (one for one in of_run(server, name, "artifacts") if one["key"] == "trimtab-summary")
    assert summary["data"].startswith("### Result\n\nThis run failed")
    assert eventually(lambda: any("state Failed" in line["message"] for line in of_run(server, name, "logs")))
    assert not [line for line in of_run(server, name, "logs") if "Traceback" in line["message"]]


def test_the_trend_does_not_mix_estimates_with_linked_sizes():
    released = Night(*["2026-01-01T02:00:00+00:00", 1000, 900])
    estimate, linked = Night("2026-01-02", 700, 600, "estimated"), Night("2026-01-03", 1000, 890, "linked")
    assert comparable([released, estimate, linked]) == [released, linked]
    assert comparable([released, estimate]) == [estimate]


def test_the_mean_reward_lies_between_the_worst_and_the_best():
    facts = reward_facts([-0.07, 0.0])
    assert (facts["p_0.1"], facts["mean"], facts["best"]) == (-0.07, -0.035, 0.0)


def test_names_stay_text_in_the_pages():
    name = "<script>x</script> | *a* _b_ [c](d) `e` &amp; # f\\"
    section = ReportSection("Title", [name], ("module",), [(name,)], [f"```\n{name}"])
    tokens = MarkdownIt("commonmark").enable("table").parse(section.markdown())
    inline = [[(part.type, part.content) for part in token.children] for token in tokens if token.type == "inline"]
    assert inline == [[("text", text)] for text in ("Title", name, "module", name)]
    assert (tokens[-1].type, tokens[-1].content) == ("code_block", f"```\n{name}\n")
    assert "<script>" not in html_page(name, [Part("key", "Title", [section])])
