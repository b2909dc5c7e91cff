"""Every kind of run goes through the same stages, and a new search needs only its registration."""

import csv
import re

import httpx
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, Sample, eventually, optimize
from whole_builds import PRICED, Whole

STAGES = {
    "baseline",
    "published result",
    "resume",
    "begin turn",
    "search round",
    "compile and collect",
    "dataset",
    "train",
    "merge best trajectories",
    "evaluate",
    "publish",
    "sink CSV",
    "report",
}
BUILDS = {
    "clang with LTO": ("make -B", ()),
    "clang without": ("make -B", ("--deny", "lto")),
    "GCC": ("make -B CXX='trimtab-cc g++' FLAGS=-O2", ("--problem", "passes")),
}


def stages_of(server, workspace):
    """The kinds of task that the last run on a workspace has completed."""
    api = server["PREFECT_API_URL"]
    runs = httpx.post(f"{api}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()
    flow_run = next(one["id"] for one in runs if one["parameters"].get("workspace") == str(workspace))
    wanted = {"flow_runs": {"id": {"any_": [flow_run]}}, "task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
    names = [task["name"] for task in httpx.post(f"{api}/task_runs/filter", json=wanted).json()]
    names = ["compile and collect" if ", shard" in name else name for name in names]
    return {stage for stage in STAGES for name in names if f"{name} ".startswith(f"{stage} ")}


@pytest.mark.parametrize("kind", [*BUILDS, "SOURCE"])
def test_each_kind_of_run_has_the_same_stages(tmp_path, server, kind):
    if kind == "SOURCE":
        workspace = tmp_path / "workspace"
        report = optimize(Sample(tmp_path / "project"), workspace, "--agent", "bc", rounds=1, server=server)
    else:
        project = Whole(tmp_path, BUILDS[kind][0], server=server)
        project.denied -= {"code-generation"} if kind == "GCC" else set()
        workspace, report = project.workspace, project.night(*BUILDS[kind][1])
        project.assert_gives(report)
    eventually(lambda: stages_of(server, workspace) == STAGES)
    assert stages_of(server, workspace) == STAGES
    assert all(done["gate"].keys() == {"waited_seconds", "finished", "cut"} for done in report["rounds"])
    assert any(done["gate"]["finished"] for done in report["rounds"] if done["stage"] == "search")
    rows = list(csv.reader((workspace / "best.csv").open()))
    assert any(row[1] == "default" and set(row[2:]) == {"0", "1"} for row in rows) == (kind != "GCC")
    assert (["link option sections", "1"] in [row[1:] for row in rows]) == (kind != "SOURCE")


@pytest.mark.parametrize(
    ("compiler", "denied"),
    [
        ("clang++-22", ()),
        pytest.param("clang++-22", ["lto"], marks=pytest.mark.long),
        pytest.param("g++", (), marks=pytest.mark.long),
    ],
)
def test_the_search_of_the_architecture_page_works_on_each_kind_of_unit(tmp_path, monkeypatch, compiler, denied):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    exec(example, defined := {})
    monkeypatch.setattr("trimtab.pipeline.optimize.SEARCHES", [defined["PairSearch"]])
    project = Whole(tmp_path, f"make -B CXX='trimtab-cc {compiler}' FLAGS=-O2")
    project.denied = {*PRICED, "deallocation", *denied}
    report = project.night("--rounds", "6")
    assert report["earned"]["pairs"] > 0
    project.assert_gives(report)
    trials = [row for path in project.workspace.glob("trials/*.parquet") for row in pq.read_table(path).to_pylist()]
    assert any(row["search"] == "pairs" and row["added"] and row["size"] < row["size_before"] for row in trials)
