import tracemalloc

import numpy as np
import pytest

from trimtab.collect.episode import Episode, read_episodes, write_episodes
from trimtab.errors import UserError
from trimtab.learning.reader import TrajectoryReader
from trimtab.learning.records import read_steps, to_example, write_tfrecords
from trimtab.runtime.inference.quantiles import fit_edges, normalise
from trimtab.settings.choices import Agent

# isort: split
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec

OBSERVATION = {"feature_key": tf.TensorSpec((), tf.int64)}
DISCRETE = BoundedTensorSpec((), tf.int64, 0, 1, "inlining_decision")
CONTINUOUS = BoundedTensorSpec((), tf.float32, -100, 20, "live_interval_weight")


def episode(action=0, steps=10, feature=1, **extras):
    each = {name: np.array([value] * steps, np.float32) for name, value in extras.items()}
    return Episode("m", ("feature_key",), np.full((steps, 1), feature), np.full(steps, action), 2.3, each)


@pytest.mark.parametrize("agent", [Agent.PPO, Agent.DQN, Agent.BC])
@pytest.mark.parametrize("medium", ["memory", "tfrecord", "parquet"])
@pytest.mark.parametrize(
    ("spec", "action", "parameters"),
    [(DISCRETE, 0, {"logits": [1.2, 3.4]}), (CONTINUOUS, 1.23, {"scale": 1.2, "loc": 3.4})],
    ids=["discrete", "continuous"],
)
def test_reader_yields_trajectories(tmp_path, agent, medium, spec, action, parameters):
    episodes, reader = [episode(action, **parameters)] * 100, TrajectoryReader(agent, OBSERVATION, spec, 2, 3)
    if medium == "memory":
        batch = next(reader.from_examples(to_example(one, spec.name) for one in episodes))
    elif medium == "tfrecord":
        write_tfrecords(tmp_path / "data", episodes, spec.name)
        batch = next(reader.from_files([tmp_path / "data"]))
    else:
        write_episodes(tmp_path / "data", episodes)
        batch = next(reader.from_episodes(read_episodes(tmp_path / "data")))
    expected = [(batch.observation["feature_key"], 1), (batch.action, action), (batch.reward, 2.3), (batch.discount, 1)]
    if agent is Agent.PPO:
        assert batch.policy_info["dist_params"].keys() == parameters.keys()
        expected += [(batch.policy_info["dist_params"][name], value) for name, value in parameters.items()]
    else:
        assert batch.policy_info == ()
    for tensor, value in expected:
        assert tensor.shape == (2, 3, *np.shape(value))
        np.testing.assert_allclose(tensor, np.broadcast_to(value, tensor.shape), rtol=1e-6)
    assert batch.action.dtype == spec.dtype


def test_feature_lists_have_the_published_names():
    assert read_steps(to_example(episode(logits=[1, 2], loc=0, scale=1), "act")).keys() == {
        *("feature_key", "act", "reward", "CategoricalProjectionNetwork_logits"),
        *("NormalProjectionNetwork_loc", "NormalProjectionNetwork_scale"),
    }


def test_episodes_of_one_or_two_steps_fill_a_batch():
    reader = TrajectoryReader(Agent.DQN, OBSERVATION, DISCRETE, 64, 8)
    batch = next(reader.from_episodes([episode(steps=1, feature=5), episode(steps=2, feature=6)]))
    assert batch.action.shape == (64, 8)
    assert set(np.ravel(batch.observation["feature_key"])) == {5, 6}


def test_steps_are_drawn_by_weight():
    reader = TrajectoryReader(Agent.BC, OBSERVATION, DISCRETE, 4000, 1)
    batch = next(reader.from_episodes([episode(0, weight=1), episode(1, weight=9)]))
    assert np.mean(batch.action) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("episodes", "message"), [([], "nothing to train on"), ([episode()], "logits")])
def test_unusable_data_is_an_error_and_not_a_hang(episodes, message):
    with pytest.raises(UserError, match=message):
        TrajectoryReader(Agent.PPO, OBSERVATION, DISCRETE, 2, 3).from_episodes(episodes)


def test_parquet_keeps_episodes_whole(tmp_path):
    names = {"caller": np.array(["a", "é"], object)}
    written = [Episode("x", ("p", "q"), np.array([[1, 2], [3, 1 << 40]]), np.array([0, 1], np.int8), 0.5, names)]
    written.append(episode(1, steps=3, logits=[1, 2]))
    write_episodes(tmp_path / "data", written)
    for before, after in zip(written, read_episodes(tmp_path / "data"), strict=True):
        np.testing.assert_equal(vars(after), vars(before))


def test_quantiles_cope_with_constant_and_non_finite_features():
    rows = np.array([[7, np.nan, value] for value in [*range(100), np.inf, -np.inf, np.nan]])
    edges = fit_edges([rows])
    ranks = normalise(rows, edges)
    assert np.isfinite(edges).all()
    assert np.isfinite(ranks).all()
    assert (ranks[:, :6] == ranks[0, :6]).all()
    assert ranks[101, 6] < ranks[0, 6] < ranks[50, 6] < ranks[100, 6]


def test_quantiles_are_fitted_in_bounded_memory():
    chunks = (np.arange(start, start + 10_000.0)[:, None] for start in range(0, 5_000_000, 10_000))
    tracemalloc.start()
    edges = fit_edges(chunks, sample_size=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    assert np.median(edges) == pytest.approx(2_500_000, rel=0.05)
