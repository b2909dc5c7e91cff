"""Runs that are broken off."""

import signal
import sys

import httpx
import pytest
from command_line import run

from benchmarks.faults import break_once


@pytest.mark.parametrize(("fault", "rounds"), [("SIGKILL", 2), ("SIGINT", 1), ("full disk", 1)])
@pytest.mark.long
def test_broken_run_leaves_nothing_behind_and_the_next_goes_on(tmp_path, server, fault, rounds):
    assert break_once(tmp_path, fault, server["PREFECT_API_URL"], after=f"Round {rounds}") == []
    running = {"flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
    still_running = httpx.post(f"{server['PREFECT_API_URL']}/flow_runs/filter", json=running).json()
    assert not any(found["parameters"].get("workspace") == str(tmp_path / "workspace") for found in still_running)


def test_run_that_does_not_stop_on_a_signal_is_ended():
    stuck = """import signal, time, trimtab.cli.session
signal.signal(signal.SIGTERM, lambda *_: None)
trimtab.cli.session.exit_soon_after_a_signal(0.1)
signal.raise_signal(signal.SIGTERM)
time.sleep(60)"""
    assert run(sys.executable, "-c", stuck).returncode == 128 + signal.SIGTERM
