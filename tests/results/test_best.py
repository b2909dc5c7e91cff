import csv
import json

import numpy as np
import pytest
from command_line import run

from trimtab.collect.episode import Episode
from trimtab.errors import UserError
from trimtab.learning.records import to_example
from trimtab.results.best import Best, BestTrajectories

FIRST = [("m1", "f1", 3.4, [1, 3, 5]), ("m1", "f2", 1.2, [9, 7, 5])]
SECOND = [("m1", "f1", 2.3, [1, 3]), ("m1", "f2", 3.4, [9, 7]), ("m2", "f1", 7.8, [2, 4, 6])]
MERGED = [SECOND[0], FIRST[1], SECOND[2]]


def store_of(entries):
    store = BestTrajectories()
    for entry in entries:
        store.update(*entry)
    return store


@pytest.mark.parametrize(("one", "other"), [(FIRST, SECOND), (SECOND, FIRST)])
def test_merge_keeps_the_lower_reward_in_either_order(one, other):
    store = store_of(one)
    store.merge(store_of(other))
    assert list(store) == list(store_of(MERGED))


def test_tie_keeps_the_earlier_entry():
    assert store_of([("m", "f", 1, [0]), ("m", "f", 1, [1])]).get("m", "f") == Best(1, (0,))


def test_known_module_can_bring_a_new_identifier():
    store = store_of(FIRST)
    store.merge(store_of([("m1", "f3", 1, [1])]))
    assert len(store) == 3


def test_merged_stores_share_nothing():
    actions, store = [1], BestTrajectories()
    other = store_of([("m", "f", 2, actions)])
    store.merge(other)
    actions.append(0)
    other.update("m", "f", 1, [0])
    assert store.get("m", "f") == Best(2, (1,))


def test_update_from_a_sequence_example():
    store = store_of(FIRST)
    example = to_example(Episode("m1", ("x",), np.ones((2, 1), np.int64), np.array([1, 3])), "action")
    assert store.update_from_example("m1", "f1", 2.3, example, "action")
    assert store.get("m1", "f1") == Best(2.3, (1, 3))


def test_json_form(tmp_path):
    store_of(FIRST[:1]).save(tmp_path / "best.json")
    assert json.loads((tmp_path / "best.json").read_text()) == {"m1": {"f1": {"reward": 3.4, "action_list": [1, 3, 5]}}}
    assert list(BestTrajectories.load(tmp_path / "best.json")) == list(store_of(FIRST[:1]))


def test_csv_form(tmp_path):
    store_of([("module_1", "function_1", 3.4, [1, 3, 5])]).write_csv(tmp_path / "best.csv")
    assert (tmp_path / "best.csv").read_bytes() == b"module_1,function_1,1,3,5\n"


def test_names_stay_text_in_csv(tmp_path):
    store_of([("=cmd()", 'f<a, "b">', 1, [1])]).write_csv(tmp_path / "best.csv")
    assert list(csv.reader((tmp_path / "best.csv").read_text().splitlines())) == [["'=cmd()", 'f<a, "b">', "1"]]


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"m": 1}', '{"m": {"f": {"reward": 1}}}', '{"m": {"f": {"reward": NaN, "action_list": []}}}']
)
def test_malformed_file_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(UserError, match=r"bad\.json"):
        BestTrajectories.load(tmp_path / "bad.json")


def test_merge_command(tmp_path):
    store_of(FIRST).save(tmp_path / "a.json")
    store_of(SECOND).save(tmp_path / "b.json")
    run("trimtab", "best", "merge", "a.json", "b.json", "--out", "a.json", "--csv", "c.csv", cwd=tmp_path)
    assert list(BestTrajectories.load(tmp_path / "a.json")) == list(store_of(MERGED))
    assert (tmp_path / "c.csv").read_text() == "m1,f1,1,3\nm1,f2,9,7,5\nm2,f1,2,4,6\n"
