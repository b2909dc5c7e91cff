"""The three problems in one workspace, and through the launcher."""

import json

import pytest
from command_line import run
from helpers import Crowded, Sample, checked, crowded, in_process, link_and_check, optimize

from trimtab.runtime.published import CURRENT


def built(sample, workspace):
    return sample.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace)


def allocated(workspace):
    """The functions whose allocation is published."""
    entries = [e for path in (workspace / CURRENT).glob("trajectories/*") for e in json.loads(path.read_text())]
    return {name for entry in entries for name in entry["functions"]}


@pytest.mark.long
def test_problems_add_up_and_allocation_follows_inlining(tmp_path):
    sample, workspace = Crowded(tmp_path / "project"), tmp_path / "workspace"
    options, printed = link_and_check(sample), sample.build()[1]

    first = in_process(sample, workspace, **options, problem="allocation").model_dump()
    assert first["optimized_bytes"] < first["baseline_bytes"]
    earned = {done["problem"] for done in first["rounds"] if done["stage"] == "search" and done["saved_bytes"]}
    assert (earned, first["notes"]) == ({"priority", "eviction"}, [])
    assert built(sample, workspace) == (first["optimized_bytes"], printed)
    (functions, *_) = json.loads((workspace / "eviction" / "best.json").read_text()).values()
    assert functions.keys() == {f"_Z7busy0_{part}Pli" for part in range(3)}
    assert len((workspace / "eviction" / "best.csv").read_text().splitlines()) >= 9

    second = in_process(sample, workspace, **options).model_dump()
    assert second["optimized_bytes"] < first["optimized_bytes"]
    assert "_Z7busy0_0Pli" in allocated(workspace)
    assert built(sample, workspace) == (second["optimized_bytes"], printed)

    # Until the next run, the compiler allocates an edited module itself. Then its other functions gain again.
    source = sample.folder / "busy0.cc"
    source.write_text(source.read_text().replace(crowded("busy0_0", "busy0_0"), crowded("busy0_0", "edited")))
    options, printed = link_and_check(sample), sample.build()[1]
    edited, still_printed = built(sample, workspace)
    third = in_process(sample, workspace, **options, problem="all").model_dump()
    assert {done["problem"] for done in third["rounds"]} == {"inlining", "priority", "eviction"}
    assert third["optimized_bytes"] < edited
    assert built(sample, workspace) == (third["optimized_bytes"], printed) == (third["optimized_bytes"], still_printed)

    run("trimtab", "rollback", "--workspace", workspace, "--to", 2).check_returncode()
    assert built(sample, workspace)[0] == edited


def test_evolution_strategies_get_rounds_and_their_policy_is_tried(tmp_path):
    sample, workspace = Sample(tmp_path / "project"), tmp_path / "workspace"
    report = in_process(sample, workspace, **link_and_check(sample), agent="es", rounds=3)
    assert [done.stage for done in report.rounds] == ["start", "search", "explore", "policy"]
    assert report.rounds[2].compiles >= 16
    assert report.notes == []
    assert built(sample, workspace)[0] == report.optimized_bytes < report.baseline_bytes


@pytest.mark.long
def test_without_the_plugin_on_remarks(tmp_path, server):
    sample, workspace = Crowded(tmp_path / "project", "clang++-19"), tmp_path / "workspace"
    options = (*checked(sample), "--problem", "eviction", "--objective", "score", "--agent", "dqn")
    optimize(sample, workspace, *options, rounds=2)  # it waits for its training, and an agent needs a trained policy
    report = optimize(sample, workspace, *options, rounds=2)
    assert {"search", "explore"} <= {done["stage"] for done in report["rounds"]}
    assert "without the plugin" in report["progress"]
    assert report["score_ratio"] < 1
    assert built(sample, workspace)[0] == report["optimized_bytes"] <= report["baseline_bytes"]

    done = run("trimtab", "encoder", sample.folder, "--workspace", workspace, **server)
    assert (done.returncode, "llvm-22-dev" in done.stderr) == (2, True)
