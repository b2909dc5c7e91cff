"""Turn episodes into endless batches of TF-Agents trajectories."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tf_agents.trajectories import StepType, Trajectory

from trimtab.collect.episode import Episode
from trimtab.errors import UserError
from trimtab.learning.records import DISTRIBUTION, REWARD, Steps, episode_steps, read_steps, read_tfrecords
from trimtab.settings.choices import Agent


@dataclasses.dataclass(frozen=True)
class TrajectoryReader:
    """Yields batches of shape [batch_size, sequence_length].

    Episodes are laid end to end in a ring, and each sequence starts at a random step of it. No episode is
    too short to be used, and a single step is enough for a batch.
    """

    agent: Agent
    observation_spec: Mapping[str, tf.TensorSpec]
    action_spec: tf.TensorSpec
    batch_size: int
    sequence_length: int
    seed: int = 0

    def from_examples(self, examples: Iterable[bytes]) -> Iterator[Trajectory]:
        return self._batches([read_steps(example) for example in examples], None)

    def from_files(self, paths: Sequence[Path]) -> Iterator[Trajectory]:
        return self.from_examples(read_tfrecords(paths))

    def from_episodes(self, episodes: Sequence[Episode]) -> Iterator[Trajectory]:
        """A step that has a `weight` is drawn in proportion to it. A feature that an episode lacks is 0."""
        steps = [
            {name: np.zeros((len(episode), *spec.shape), np.int8) for name, spec in self.observation_spec.items()}
            | episode_steps(episode, self.action_spec.name)
            for episode in episodes
        ]
        weights = [episode.extras.get("weight", np.ones(len(episode))) for episode in episodes]
        return self._batches(steps, np.concatenate(weights) if weights else None)

    def _distribution_specs(self) -> dict[str, tf.TensorSpec]:
        action = self.action_spec
        if self.agent is not Agent.PPO:
            return {}
        if action.dtype.is_integer:
            return {"logits": tf.TensorSpec([int(action.maximum - action.minimum) + 1], tf.float32)}
        return dict.fromkeys(("loc", "scale"), tf.TensorSpec(action.shape, tf.float32))

    def _batches(self, episodes: list[Steps], weights: NDArray[Any] | None) -> Iterator[Trajectory]:
        episodes = [steps for steps in episodes if any(len(values) for values in steps.values())]
        if not episodes:
            raise UserError("There is nothing to train on: no episode has a step.")

        def column(name: str, spec: tf.TensorSpec) -> NDArray[Any]:
            try:
                shaped = [steps[name].reshape(len(steps[name]), *spec.shape) for steps in episodes]
            except (KeyError, ValueError) as error:
                raise UserError(f"An episode has no {name!r} of shape {list(spec.shape)}.") from error
            return np.asarray(np.concatenate(shaped), spec.dtype.as_numpy_dtype)

        reward = column(REWARD, tf.TensorSpec((), tf.float32))
        ends = np.cumsum([len(steps[REWARD]) for steps in episodes])
        step_type, next_step_type = np.full((2, len(reward)), StepType.MID)
        step_type[ends % len(reward)], next_step_type[ends - 1] = StepType.FIRST, StepType.LAST
        parameters = {key: column(DISTRIBUTION[key], spec) for key, spec in self._distribution_specs().items()}
        ring = Trajectory(
            step_type=step_type,
            observation={name: column(name, spec) for name, spec in self.observation_spec.items()},
            action=column(self.action_spec.name, self.action_spec),
            policy_info={"dist_params": parameters} if parameters else (),
            next_step_type=next_step_type,
            reward=reward,
            discount=np.ones_like(reward),
        )
        return self._draw(ring, np.cumsum(np.ones(len(reward)) if weights is None else weights, dtype=float))

    def _draw(self, ring: Trajectory, cumulative: NDArray[Any]) -> Iterator[Trajectory]:
        random, columns = np.random.default_rng(self.seed), tf.nest.flatten(ring)
        while True:
            starts = cumulative.searchsorted(random.random(self.batch_size) * cumulative[-1], "right")
            steps = (starts[:, None] + np.arange(self.sequence_length)) % len(cumulative)
            yield tf.nest.pack_sequence_as(ring, [tf.constant(values[steps]) for values in columns])
