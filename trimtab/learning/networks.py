"""The TensorFlow twin of `Policy`, and the views of it that the agents need."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from tf_agents.networks import Network
from tf_agents.specs import BoundedTensorSpec

from trimtab.learning import savings
from trimtab.learning.ranks import ranked
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import eviction, inlining, priority

Observation = Mapping[str, tf.Tensor]


class Body(tf_keras.layers.Layer):
    """Scores the inlining actions for observations with any leading dimensions."""

    ACTION_SPEC = BoundedTensorSpec((), tf.int64, 0, 1, inlining.ACTION)
    FEATURE_SHAPE: tuple[int, ...] = ()
    BATCH_SHARE = 1.0

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._features = policy.features
        self._export = functools.partial(dataclasses.replace, policy, trained_on=())
        self._edges = tf.Variable(policy.edges, trainable=False, name="edges")
        self._dense = [tf.Variable(array, name=f"dense_{i}") for i, array in enumerate(policy.weights)]

    @property
    def observation_spec(self) -> dict[str, tf.TensorSpec]:
        return {name: tf.TensorSpec(self.FEATURE_SHAPE, tf.float32, name) for name in self._features}

    def outputs(self, values: tf.Tensor) -> tf.Tensor:
        """From [feature, row] to [row, output]."""
        units = ranked(values, self._edges)
        for layer in range(0, len(self._dense), 2):
            units = (tf.nn.relu(units) if layer else units) @ self._dense[layer] + self._dense[layer + 1]
        return units

    def stacked(self, observation: Observation) -> tf.Tensor:
        return tf.stack([tf.reshape(observation[name], [-1]) for name in self._features])

    def call(self, observation: Observation) -> tf.Tensor:
        leading = tf.shape(observation[self._features[0]])
        return tf.reshape(self.outputs(self.stacked(observation)), tf.concat([leading, self._dense[-1].shape], 0))

    def distribution(self, observation: Observation) -> Any:
        return tfp.distributions.Categorical(logits=self(observation), dtype=tf.int64)

    def export(self) -> Policy:
        """Raises ValueError if a weight is not finite."""
        return self._export(edges=self._edges.numpy(), weights=tuple(w.numpy() for w in self._dense))


class SavingsBody(Body):
    ACTION_SPEC = BoundedTensorSpec((), tf.int64, 0, len(savings.KEPT_BYTES) - 1, savings.NAME)


class TryingBody(Body):
    """A model of savings, as the values of leaving a decision alone and of trying it."""

    def _worth(self, observation: Observation) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(super().call(observation)) * savings.KEPT_BYTES.astype("float32"), -1)

    def call(self, observation: Observation) -> tf.Tensor:
        trying = (self._worth(observation) - savings.PRICE) / savings.REWARD_BYTES
        return tf.stack([tf.zeros_like(trying), trying], -1)

    def distribution(self, observation: Observation) -> Any:
        trying = tf.math.log(self._worth(observation) / savings.PRICE + savings.LEAST_ODDS)
        return tfp.distributions.Categorical(logits=tf.stack([tf.zeros_like(trying), trying], -1), dtype=tf.int64)


class EvictionBody(Body):
    """Scores each legal candidate with the same weights."""

    ACTION_SPEC = BoundedTensorSpec((), tf.int64, 0, eviction.NOTHING, eviction.Eviction.ACTION)
    FEATURE_SHAPE = (eviction.CANDIDATES,)
    BATCH_SHARE = 0.25

    def call(self, observation: Observation) -> tf.Tensor:
        mask = observation[eviction.MASK]
        legal = tf.where(tf.reshape(mask, [-1]) > 0)
        scores = self.outputs(tf.gather(self.stacked(observation), legal[:, 0], axis=1))[:, 0]
        logits = tf.tensor_scatter_nd_update(tf.fill([tf.size(mask)], eviction.ILLEGAL), legal, scores)
        return tf.ensure_shape(tf.reshape(logits, tf.shape(mask)), mask.shape)


class PriorityBody(Body):
    ACTION_SPEC = BoundedTensorSpec((), tf.float32, priority.LOWEST, priority.HIGHEST, priority.Priority.ACTION)

    def distribution(self, observation: Observation) -> Any:
        mean, log_scale = tf.unstack(self(observation), 2, axis=-1)
        scale = tf.exp(tf.clip_by_value(log_scale, *priority.LOG_SCALES))
        return tfp.distributions.Normal(priority.CENTRE + priority.SPREAD * mean, scale)


BODIES: dict[str, type[Body]] = {
    inlining.NAME: Body,
    savings.NAME: SavingsBody,
    savings.TRYING: TryingBody,
    eviction.Eviction.NAME: EvictionBody,
    priority.Priority.NAME: PriorityBody,
}


class Scores(Network):
    """The scores as they are: values for DQN."""

    def __init__(self, body: Body) -> None:
        super().__init__(input_tensor_spec=body.observation_spec)
        self.body = body

    def call(self, observation: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        return self.body(observation), network_state


class Actor(Scores):
    def call(self, observation: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        return self.body.distribution(observation), network_state


class ZeroValue(Network):
    """Rewards are already relative to each module's moving baseline, so PPO needs no critic."""

    def call(self, observation: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        feature, spec = tf.nest.flatten(observation)[0], tf.nest.flatten(self.input_tensor_spec)[0]
        return tf.zeros_like(feature[..., 0] if spec.shape.rank else feature, tf.float32), network_state
