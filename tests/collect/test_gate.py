import threading

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from trimtab.collect.gate import DEADLINE_FACTOR, DEFAULT_THRESHOLDS, Gate, gate_for_trials
from trimtab.settings.models import RunOptions
from trimtab.workspace.monitor import Board, distribution


@pytest.mark.parametrize(
    ("elapsed", "finished", "is_open"),
    [(0, 5, False), (0, 9, True), (5, 0, False), (5, 5, True), (10, 0, True), (10, -1, False)],
)
def test_gate_opens_when_any_pair_is_met(elapsed, finished, is_open):
    assert Gate(10, 10, [(0.9, 0), (0.5, 0.5), (0, 1)]).is_open(finished, elapsed) is is_open


def test_defaults():
    assert DEFAULT_THRESHOLDS == ((0.9, 0), (0.8, 0.5), (0, 1))
    assert RunOptions.compile_time_limit * DEADLINE_FACTOR == 72


def test_gate_wakes_when_a_module_finishes():
    gate = Gate(1, 3600)
    threading.Timer(0.05, gate.finish, ["a"]).start()
    assert 0.05 <= gate.wait() < 3600


def test_gate_reports_the_time_waited_at_its_deadline():
    assert Gate(3, 0.1).wait() >= 0.1


def test_module_that_was_cut_holds_the_gate_until_it_finishes_or_the_deadline():
    gate = Gate(10, 10, owed=["large"])
    assert not gate.is_open(9, 9.9)
    assert gate.is_open(9, 10)
    gate.finish("large")
    assert gate.is_open(9, 0)


@pytest.mark.parametrize("values", [[3, 2, 1], np.array([3, 2, 1])])
def test_monitor_takes_the_lower_sample(values):
    found = distribution(values)
    shares = "0.1 0.5 1 2 3 4 5 6 8 10 20 30 40 50 60 70 80 90 95 99 99.5 99.9"
    assert list(found) == ["mean", *(f"p_{share}" for share in shares.split())]
    assert (found["mean"], found["p_0.1"], found["p_40"], found["p_99.9"]) == (2, 1, 1, 2)


@pytest.mark.parametrize("values", [[], np.empty(0)])
def test_monitor_of_nothing_is_empty(values):
    assert distribution(values) == {}


def test_tensorboard_reads_the_monitor(tmp_path):
    board = Board(tmp_path)
    board.write(1, {"reward": {"mean": 0.5}})
    board.write(2, {"reward": {"mean": 0.25}})
    events = LegacyEventFileLoader(str(next(tmp_path.iterdir()))).Load()
    found = [(event.step, value.tag, value.simple_value) for event in events for value in event.summary.value]
    assert found == [(1, "reward/mean", 0.5), (2, "reward/mean", 0.25)]


@pytest.mark.parametrize(
    ("finished", "elapsed", "is_open"), [(10, 0, True), (9, 49, False), (5, 50, True), (4, 119, False), (0, 120, True)]
)
def test_the_gate_for_trials_leaves_only_a_straggler_behind(finished, elapsed, is_open):
    assert gate_for_trials(10, time_limit=100, expected_seconds=9.99).is_open(finished, elapsed) == is_open
