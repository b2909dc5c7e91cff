"""An inlining policy in the form that LLVM can embed: a SavedModel, a TFLite model and an output spec."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from trimtab.collect.episode import Episode
from trimtab.learning.trainer import Trainer
from trimtab.runtime.files import write_atomically, write_json
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.inference.quantiles import BASIS, EXPANSION, normalise
from trimtab.runtime.questions.inlining import ACTION, DEFAULT, IS_CXX
from trimtab.settings.choices import Agent

_NOT_SUPPLIED = (DEFAULT, IS_CXX)
"""To a model that is embedded in the compiler."""
_SIGNATURE = "action"
_TIME_STEP = {"discount": tf.float32, "reward": tf.float32, "step_type": tf.int32}
_STEPS = 2000


def _decisions(policy: Policy, episode: Episode) -> NDArray[np.int8]:
    return np.asarray(policy.scores(episode.features, episode.observations).argmax(1), np.int8)


def _cut_down(policy: Policy, episodes: Sequence[Episode]) -> Policy:
    """The policy with each feature that is not supplied held at its mean."""
    is_kept = np.array([name not in _NOT_SUPPLIED for name in policy.features])
    (kernel, bias, *rest), rows = policy.weights, is_kept.repeat(EXPANSION)
    for index in np.flatnonzero(~is_kept):
        values = np.concatenate([episode.column(policy.features[index]) for episode in episodes])
        mean = normalise(values[:, None], policy.edges[[index]]).mean(0)
        bias = bias + mean @ kernel[index * EXPANSION : (index + 1) * EXPANSION]
    features = tuple(name for name in policy.features if name not in _NOT_SUPPLIED)
    return Policy(features, policy.edges[is_kept], (kernel[rows], bias, *rest))


def distil(teacher: Policy, episodes: Sequence[Episode], scratch: Path) -> tuple[Policy, float]:
    """A policy that copies the teacher from the supplied features, and how often they agree on these questions."""
    lessons = [dataclasses.replace(e, actions=_decisions(teacher, e), extras={}) for e in episodes]
    trainer = Trainer(scratch, _cut_down(teacher, episodes))
    trainer.train(Agent.BC, lessons, _STEPS)
    twin = trainer.body.export()
    return twin, float(np.concatenate([_decisions(twin, lesson) == lesson.actions for lesson in lessons]).mean())


def write_policy(policy: Policy, features: Sequence[str], folder: Path) -> None:
    """`features` are all that the compiler supplies. `policy.npz` is the same policy for trimtab's own use."""

    def action(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.cast(tf.stack([inputs.get(name, [np.int64(0)]) for name in policy.features]), tf.float32)
        reached = tf.reduce_sum(tf.cast(values >= policy.edges, tf.int32), 1)  # TFLite has no sorted search
        units = tf.reshape(tf.gather(BASIS, reached), [1, -1])
        for layer in range(0, len(policy.weights), 2):
            units = (tf.nn.relu(units) if layer else units) @ policy.weights[layer] + policy.weights[layer + 1]
        return {ACTION: tf.cast(units[:, 1] > units[:, 0], tf.int64)}

    types = dict.fromkeys(features, tf.int64) | _TIME_STEP
    specs = {name: tf.TensorSpec([1], kind, name) for name, kind in types.items()}
    signature = tf.function(action, autograph=False).get_concrete_function(**specs)
    tf.saved_model.save(tf.Module(), str(folder), {_SIGNATURE: signature})
    model = tf.lite.TFLiteConverter.from_saved_model(str(folder), signature_keys=[_SIGNATURE]).convert()
    write_atomically(folder / "model.tflite", model)
    name, _, port = tf.lite.Interpreter(model_content=model).get_output_details()[0]["name"].partition(":")
    spec = {"name": name, "port": int(port), "type": "int64_t", "shape": [1]}
    write_json(folder / "output_spec.json", [{"logging_name": ACTION, "tensor_spec": spec}])
    policy.save(folder / "policy.npz")
