"""The TensorFlow twin of `Policy`, and the views of it that the agents need."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from tf_agents.networks import Network

from trimtab.policy.policy import Policy
from trimtab.policy.quantiles import BASIS


class Body(tf_keras.layers.Layer):
    """Scores the actions for observations with any leading dimensions."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._features = policy.features
        self._edges = tf.Variable(policy.edges, trainable=False, name="edges")
        self._dense = [tf.Variable(array, name=f"dense_{i}") for i, array in enumerate(policy.weights)]

    @property
    def observation_spec(self) -> dict[str, tf.TensorSpec]:
        return {name: tf.TensorSpec((), tf.float32, name) for name in self._features}

    def call(self, observation: Mapping[str, tf.Tensor]) -> tf.Tensor:
        values = tf.stack([tf.reshape(observation[name], [-1]) for name in self._features])
        values = tf.where(tf.math.is_nan(values), -np.inf, values)
        reached = tf.transpose(tf.searchsorted(self._edges, values, side="right"))
        units = tf.reshape(tf.gather(BASIS, reached), [-1, self._dense[0].shape[0]])
        for layer in range(0, len(self._dense), 2):
            units = (tf.nn.relu(units) if layer else units) @ self._dense[layer] + self._dense[layer + 1]
        leading = tf.shape(observation[self._features[0]])
        return tf.reshape(units, tf.concat([leading, self._dense[-1].shape], 0))

    def export(self) -> Policy:
        """Raises ValueError if a weight is not finite."""
        return Policy(tuple(self._features), self._edges.numpy(), tuple(w.numpy() for w in self._dense))


class Scores(Network):
    """The scores as they are: logits for cloning, values for DQN."""

    def __init__(self, body: Body) -> None:
        super().__init__(input_tensor_spec=body.observation_spec)
        self.body = body

    def call(self, observation: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        return self.body(observation), network_state


class Actor(Scores):
    def call(self, observation: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        return tfp.distributions.Categorical(logits=self.body(observation), dtype=tf.int64), network_state


class ZeroValue(Network):
    """Rewards are already relative to each module's moving baseline, so PPO needs no critic."""

    def call(self, observation: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        return tf.zeros_like(tf.nest.flatten(observation)[0], tf.float32), network_state
