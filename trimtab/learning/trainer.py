"""Three TF-Agents agents around one network, and their checkpoint."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_agents.agents import BehavioralCloningAgent, DqnAgent, PPOAgent
from tf_agents.trajectories import time_step_spec

from trimtab.collect.episode import Episode
from trimtab.errors import Damaged
from trimtab.learning.networks import BODIES, Actor, Scores, ZeroValue
from trimtab.learning.reader import TrajectoryReader
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.choices import Agent, Problem


@dataclasses.dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float
    batch_size: int
    sequence_length: int
    """PPO and DQN train on each step of a sequence but the last."""
    weight_decay: float = 0.0


HYPERPARAMETERS = {
    Agent.BC: Hyperparameters(1e-3, 1024, 1, weight_decay=0.5),
    Agent.PPO: Hyperparameters(1e-4, 64, 16),
    Agent.DQN: Hyperparameters(3e-4, 512, 2),
}


class Trainer:
    """Goes on from the checkpoint in `folder` if there is one, and otherwise from `start`.

    `rate_share` scales the rates of learning.
    """

    def __init__(self, folder: Path, start: Policy, problem: str = Problem.INLINING, rate_share: float = 1.0) -> None:
        self.body = BODIES[problem](start)
        self.step = tf.Variable(0, dtype=tf.int64)
        self.optimisers = {
            agent.value: tf_keras.optimizers.AdamW(
                chosen.learning_rate * rate_share, chosen.weight_decay, jit_compile=False
            )
            for agent, chosen in HYPERPARAMETERS.items()
        }
        for optimiser in self.optimisers.values():
            optimiser.build(self.body.trainable_variables)
        self._start = start
        self._train_steps: dict[Agent, Any] = {}
        self._checkpoint = tf.train.Checkpoint(body=self.body, step=self.step, **self.optimisers)
        try:
            self._manager = tf.train.CheckpointManager(self._checkpoint, str(folder), max_to_keep=2)
            if self._manager.latest_checkpoint:
                self._restore()
        except (tf.errors.OpError, AssertionError, IndexError, RuntimeError, ValueError) as error:
            raise Damaged(f"The checkpoint in {folder} is damaged.") from error
        if not self._manager.latest_checkpoint:
            self._manager.save()

    def _restore(self) -> None:
        self._checkpoint.restore(self._manager.latest_checkpoint).assert_existing_objects_matched()

    def _agent(self, kind: Agent) -> Any:
        specs = time_step_spec(self.body.observation_spec), self.body.ACTION_SPEC
        shared = {"optimizer": self.optimisers[kind.value], "train_step_counter": self.step}
        if kind is Agent.BC:

            def loss(steps: Any, training: bool = False) -> tf.Tensor:
                return -self.body.distribution(steps.observation).log_prob(steps.action)

            return BehavioralCloningAgent(*specs, Actor(self.body), num_outer_dims=2, loss_fn=loss, **shared)
        # A step's reward already holds all that it led to, so nothing is discounted from later steps.
        if kind is Agent.DQN:
            target = Scores(type(self.body)(self._start))
            return DqnAgent(*specs, Scores(self.body), target_q_network=target, gamma=0.0, **shared)
        return PPOAgent(
            *specs,
            actor_net=Actor(self.body),
            value_net=ZeroValue(self.body.observation_spec),
            importance_ratio_clipping=0.2,
            entropy_regularization=0.003,
            discount_factor=0.0,
            value_pred_loss_coef=0.0,
            initial_adaptive_kl_beta=0.0,
            kl_cutoff_factor=0.0,
            num_epochs=1,
            normalize_rewards=False,
            normalize_observations=False,
            **shared,
        )

    def train(self, kind: Agent, episodes: Sequence[Episode], steps: int, seed: int = 0) -> float:
        """Take `steps` gradient steps, save a checkpoint and return the mean loss.

        If the weights stop being finite, they go back to the last checkpoint and ValueError is raised.
        """
        if kind not in self._train_steps:
            agent = self._agent(kind)
            agent.initialize()
            self._train_steps[kind] = tf.function(lambda batch: agent.train(batch).loss, autograph=False)
        chosen = HYPERPARAMETERS[kind]
        body, size = self.body, int(chosen.batch_size * self.body.BATCH_SHARE)
        reader = TrajectoryReader(kind, body.observation_spec, body.ACTION_SPEC, size, chosen.sequence_length, seed)
        try:
            batches = itertools.islice(reader.from_episodes(episodes), steps)
            losses = [float(self._train_steps[kind](batch)) for batch in batches]
            self.body.export()
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            self._restore()
            raise ValueError(f"{kind.name} training diverged and was undone") from error
        self._manager.save()
        return float(np.mean(losses))
