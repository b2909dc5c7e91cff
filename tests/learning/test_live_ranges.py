"""The stages of the live-range dataset, and the encoder that they feed."""

import dataclasses
import json
import math

import httpx
import numpy as np
import pytest
from command_line import run
from helpers import Crowded, in_process, link_and_check, optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.collect.episode import OPCODES, Episode, write_episodes
from trimtab.learning import live_ranges as stages
from trimtab.learning.encoder import Model
from trimtab.learning.live_ranges import TOKENS, tf
from trimtab.runtime.inference.encoder import MASK, PAD, RESERVED, UNK, Encoder, Vocabulary
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.inference.quantiles import fit_edges, normalise
from trimtab.runtime.published import CURRENT

VOCABULARY = Vocabulary(tuple(f"OP{number}" for number in range(40)))
FEATURES, ACTION = ("mask", "weight"), "index_to_evict"
EDGES = fit_edges([np.array([[1, weight] for weight in np.linspace(0, 1, 50)])])
few, seeds = settings(max_examples=2), st.integers(0, 1000)


def function(steps, seed=0, longest=64):
    chance = np.random.default_rng(seed)
    mask = (chance.random((steps, 33)) < 0.4) | (np.arange(33) == 32)
    lengths = chance.integers(1, longest + 1, (steps, 33)) * mask
    tokens = chance.integers(RESERVED, len(VOCABULARY), (steps, 33, 64), np.int32) * (
        np.arange(64) < lengths[..., None]
    )
    weight = np.where(chance.random((steps, 33)) < 0.1, np.nan, chance.random((steps, 33)))
    return {"mask": mask.astype("f"), "weight": weight.astype("f"), TOKENS: tokens, ACTION: mask.argmax(1)}


def dataset(functions):
    signature = {k: tf.TensorSpec([None, *v.shape[1:]], v.dtype) for k, v in function(1).items()}
    return tf.data.Dataset.from_generator(lambda: functions, output_signature=signature)


def prepared(functions):
    return stages.preprocess(stages.split(stages.roll(dataset(functions))), FEATURES, EDGES)


def hidden(steps, seed, **options):
    pairs = stages.mlm(prepared([steps]).unbatch(), len(VOCABULARY), seed=seed, **options)
    return next(pairs.batch(1000).as_numpy_iterator())


def test_read_keys_opcodes_by_name(tmp_path):
    opcodes = np.array([";".join(["OP1 NEW OP0", *[""] * 31, "OP2 " * 70])], object)
    episode = Episode("m", FEATURES, np.ones((1, 2, 33), "f"), np.array([32]), extras={OPCODES: opcodes})
    write_episodes(tmp_path / "m.parquet", [episode])
    (steps,) = stages.read([tmp_path / "m.parquet"], FEATURES, VOCABULARY).as_numpy_iterator()
    assert steps[TOKENS][0, 0, :4].tolist() == [RESERVED + 1, UNK, RESERVED, PAD]
    assert steps[TOKENS][0, 32].tolist() == [RESERVED + 2] * 64


@settings(max_examples=20)
@given(st.lists(st.integers(1, 5), max_size=5))
def test_pairs_never_cross_functions(lengths):
    functions = [function(n) | {ACTION: 100 * number + np.arange(n)} for number, n in enumerate(lengths)]
    pairs = stages.roll(dataset(functions)).unbatch().as_numpy_iterator()
    expected = [(100 * number + i, 100 * number + i + 1) for number, n in enumerate(lengths) for i in range(n - 1)]
    assert [(current[ACTION], following[ACTION]) for current, following in pairs] == expected


def test_split_parts_observation_from_action():
    steps = function(4)
    (pairs,) = stages.split(stages.roll(dataset([steps]))).as_numpy_iterator()
    assert pairs["observation"].keys() == pairs["next_observation"].keys() == {*FEATURES, TOKENS}
    assert (pairs["action"].tolist(), pairs["next_action"].tolist()) == (
        steps[ACTION][:-1].tolist(),
        steps[ACTION][1:].tolist(),
    )
    np.testing.assert_array_equal(pairs["next_observation"][TOKENS], steps[TOKENS][1:])


def test_preprocess_gives_finite_states_as_a_policy_sees_them():
    steps = function(4)
    lone, pairs = prepared([function(1), steps]).as_numpy_iterator()
    states = normalise(np.stack([steps[name].ravel() for name in FEATURES], 1), EDGES).reshape(4, 33, -1)
    np.testing.assert_array_equal(pairs["state"], states[:-1])
    np.testing.assert_array_equal(pairs["next_state"], states[1:])
    assert np.isfinite(states).all()
    assert len(lone["state"]) == 0


def test_shuffle_follows_its_seed():
    steps = function(30) | {ACTION: np.arange(30)}
    one, same, other = ([int(p["action"]) for p in stages.shuffle(prepared([steps]), seed)] for seed in (1, 1, 2))
    assert one == same != other
    assert sorted(one) == list(range(29))


def test_stages_stream():
    """They give an element before their input ends, which this one never does."""

    def endless():
        while True:
            yield function(50, longest=4)

    inputs, _, _ = next(iter(stages.mlm(stages.shuffle(prepared(endless()), 0), len(VOCABULARY))))
    assert inputs["opcodes"].shape == (33, 64)


@few
@given(seeds, st.sampled_from([0.05, 0.2, 0.5, 0.9]), st.sampled_from([3, 64]))
def test_rate_is_honoured_and_padding_is_never_selected(seed, rate, longest):
    inputs, labels, weights = hidden(function(20, seed, longest), seed, rate=rate)
    real, selected = labels["mlm"] != PAD, weights["mlm"][..., 0] == 1
    assert weights["mlm"].shape[1:] == (33, 64, 1)
    assert not (selected & ~real).any()
    np.testing.assert_array_equal(inputs["opcodes"] != PAD, real)
    wanted = [min(math.ceil(np.float32(rate) * np.float32(count)), 128) for count in real.sum((1, 2))]
    assert selected.sum((1, 2)).tolist() == wanted


@few
@given(seeds)
def test_weights_mark_exactly_the_selected_positions(seed):
    steps = function(60, seed)
    inputs, labels, weights = hidden(steps, seed)
    selected, masked = weights["mlm"][..., 0] == 1, inputs["opcodes"] == MASK
    changed = inputs["opcodes"] != labels["mlm"]
    np.testing.assert_array_equal(labels["mlm"], steps[TOKENS][:-1])
    assert set(np.unique(weights["mlm"])) == {0, 1}
    assert not (changed & ~selected).any()
    assert (inputs["opcodes"][changed & ~masked] >= RESERVED).all()
    shares = [part[selected].mean() for part in (masked, changed & ~masked, ~changed)]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.025)
    assert labels.keys() == weights.keys() == {"state", "action", "next_state", "next_action", "mlm"}


@few
@given(seeds)
def test_output_cannot_depend_on_a_masked_opcode(seed):
    steps, model = function(5, seed), Model(VOCABULARY, 6, seed)
    inputs, labels, _ = hidden(steps, seed)
    altered = steps[TOKENS].copy()
    altered[:-1][inputs["opcodes"] == MASK] = RESERVED
    other_inputs, other_labels, _ = hidden(steps | {TOKENS: altered}, seed)
    assert (labels["mlm"] != other_labels["mlm"]).any()
    for head, output in model(inputs).items():
        np.testing.assert_array_equal(output, model(other_inputs)[head])


def test_illegal_candidates_count_for_nothing():
    model, (inputs, labels, weights) = Model(VOCABULARY, 6, 0), hidden(function(5), 0)
    outputs, tally = model(inputs), model.tally(inputs, labels, weights)
    for prefix in ("", "next_"):
        illegal = ~inputs[f"{prefix}mask"]
        assert not tf.nn.softmax(outputs[f"{prefix}action"]).numpy()[illegal].any()
        spoilt = labels | {f"{prefix}state": labels[f"{prefix}state"] + 9 * illegal[..., None].astype("f")}
        assert model.tally(inputs, spoilt, weights)[f"{prefix}state_loss"][0] == tally[f"{prefix}state_loss"][0]


def test_numpy_encoder_agrees_with_tensorflow(tmp_path):
    model, tokens = Model(VOCABULARY, 6, 0), function(2)[TOKENS]
    model.export().save(tmp_path / "encoder.npz")
    encode = Encoder.load(tmp_path / "encoder.npz").encode
    ours = [[encode(" ".join(f"OP{token - RESERVED}" for token in row if token)) for row in step] for step in tokens]
    np.testing.assert_allclose(ours, model.encode(tokens)[0], atol=1e-4)


@pytest.mark.long
def test_encoder_is_trained_and_then_read_by_a_deployed_policy(tmp_path, server):
    sample, workspace, api = Crowded(tmp_path / "project"), tmp_path / "workspace", server["PREFECT_API_URL"]
    done = run("trimtab", "encoder", sample.folder, "--workspace", workspace, "--budget", "1h", "--json", **server)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["mlm_accuracy"] > report["mlm_majority_accuracy"] > 0
    assert "tensorflow" not in done.stderr.lower()
    assert list(workspace.glob("tensorboard/events*"))
    tasks = httpx.post(f"{api}/task_runs/filter", json={"flows": {"name": {"any_": ["pretrain-encoder"]}}}).json()
    assert {"roll", "split", "preprocess", "MLM"} <= {task["name"] for task in tasks}
    assert httpx.get(f"{api}/artifacts/trimtab-encoder/latest").is_success

    assert in_process(sample, workspace, **link_and_check(sample), problem="eviction", encoder=True).published
    policy = Policy.load(workspace / "eviction" / "training" / "latest.npz")
    assert "encoding_15" in policy.features

    # Deploy a policy that goes by the encodings, and give it code that is not on record.
    weights = (*policy.weights[:-2], np.ones_like(policy.weights[-2]), policy.weights[-1])
    dataclasses.replace(policy, weights=weights).save(workspace / CURRENT / "eviction.npz")
    (sample.folder / "busy0.cc").rename(sample.folder / "new.cc")
    sample.entries[4]["arguments"][-3] = "new.cc"
    printed, plain = sample.build()[1], (sample.folder / "4.o").read_bytes()
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=workspace)[1] == printed
    assert (sample.folder / "4.o").read_bytes() != plain

    sample.entries[4]["file"] = "new.cc"
    sample.save()
    (workspace / CURRENT / "eviction.npz").unlink()
    lessons = {path.name: path.read_bytes() for path in (workspace / "eviction" / "lessons").iterdir()}
    without = optimize(sample, workspace, "--problem", "eviction", "--agent", "bc")
    assert any("waits in" in note for note in without["notes"])
    assert not Policy.load(workspace / "eviction" / "training" / "latest.npz").encoder
    in_process(sample, workspace, problem="eviction", encoder=True)
    assert Policy.load(workspace / "eviction" / "training" / "latest.npz").identity == policy.identity
    assert lessons.items() <= {p.name: p.read_bytes() for p in (workspace / "eviction" / "lessons").iterdir()}.items()
