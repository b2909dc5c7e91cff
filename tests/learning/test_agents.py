import dataclasses

import numpy as np
import pytest

from trimtab.collect.episode import Episode
from trimtab.errors import UserError
from trimtab.learning.evolution import Evolution
from trimtab.learning.trainer import HYPERPARAMETERS, Trainer
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy, Scorer, untrained
from trimtab.runtime.inference.quantiles import fit_edges
from trimtab.settings.choices import Agent

FEATURES = ("size", "noise")
ROWS = np.random.default_rng(0).integers(0, 100, (400, 2))
BEST = (ROWS[:, 0] < 50).astype(np.int64)
START = untrained(FEATURES, fit_edges([ROWS]), seed=0)


def chance_of_inlining(policy):
    scores = policy.scores(FEATURES, ROWS)
    return 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))


def play(agent, policy, seed):
    """One-step episodes that reward inlining small callees only. Cloning is shown the right answers."""
    actions = BEST if agent is Agent.BC else np.random.default_rng(seed).binomial(1, chance_of_inlining(policy))
    logits = policy.scores(FEATURES, ROWS)
    return [
        Episode("m", FEATURES, ROWS[[i]], actions[[i]], float(actions[i] == BEST[i]), {"logits": logits[[i]]})
        for i in range(len(ROWS))
    ]


@pytest.mark.parametrize("agent", HYPERPARAMETERS)
def test_agent_moves_from_chance_to_the_best_action(tmp_path, agent):
    trainer = Trainer(tmp_path, START)
    assert (chance_of_inlining(trainer.body.export()) == 0.5).all()
    for number in range(10):
        trainer.train(agent, play(agent, trainer.body.export(), number), 30, number)
    assert np.mean((chance_of_inlining(trainer.body.export()) > 0.5) == BEST) > 0.93


def test_evolution_learns_from_sizes_alone():
    def size(policy):
        return np.sum((chance_of_inlining(policy) > 0.5) != BEST)

    evolution = Evolution(START, [Episode("m", FEATURES, ROWS, BEST)])
    for number in range(20):
        directions = evolution.directions(16, number)
        evolution.step(directions, [size(evolution.moved(-one)) - size(evolution.moved(one)) for one in directions])
    assert size(evolution.policy) < 0.07 * len(BEST) < 0.4 * len(BEST) < size(START)

    settled = evolution.policy
    evolution.step(directions, [0] * len(directions))
    evolution.step(directions[:0], [])
    assert evolution.policy is settled


def test_checkpoint_holds_the_optimiser(tmp_path):
    episodes = play(Agent.BC, START, 0)
    unbroken = Trainer(tmp_path / "unbroken", START)
    for seed in (0, 1):
        unbroken.train(Agent.BC, episodes, 10, seed)
        resumed = Trainer(tmp_path / "resumed", START)
        resumed.train(Agent.BC, episodes, 10, seed)
    assert int(resumed.step) == 20
    np.testing.assert_allclose(resumed.body.export().weights[0], unbroken.body.export().weights[0], atol=1e-6)


@pytest.mark.parametrize("agent", [Agent.PPO, Agent.DQN])
def test_training_that_diverges_is_undone(tmp_path, agent):
    trainer = Trainer(tmp_path, START)
    poisoned = [dataclasses.replace(episode, reward=np.nan) for episode in play(agent, START, 0)]
    with pytest.raises(ValueError, match="diverged"):
        trainer.train(agent, poisoned, 3)
    assert trainer.body.export().identity == Trainer(tmp_path, START).body.export().identity == START.identity


def test_weights_that_are_not_finite_make_no_policy():
    with pytest.raises(ValueError, match="finite"):
        dataclasses.replace(START, weights=(np.full((6, 2), np.inf), np.zeros(2)))


def test_numpy_agrees_with_tensorflow(tmp_path):
    body = Trainer(tmp_path, Policy.load(PRETRAINED_POLICY)).body
    body.export().save(tmp_path / "policy.npz")
    policy, random = Policy.load(tmp_path / "policy.npz"), np.random.default_rng(0)
    rows = np.stack([random.choice(edges, 500) + random.integers(-1, 2, 500) for edges in policy.edges], 1).astype(int)
    expected = body(dict(zip(policy.features, rows.T.astype(np.float32), strict=True))).numpy()
    one_by_one = Scorer(policy, policy.features[::-1])
    np.testing.assert_allclose(policy.scores(policy.features, rows), expected, atol=1e-3)
    np.testing.assert_allclose([one_by_one(row[::-1].tobytes()) for row in rows], expected, atol=1e-3)


def test_pickled_policy_is_refused(tmp_path):
    np.savez(tmp_path / "policy.npz", format=1, features=np.array([object()]), trained_on=[], edges=[])
    with pytest.raises(UserError, match="allow_pickle"):
        Policy.load(tmp_path / "policy.npz")
