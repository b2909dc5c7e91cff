"""Episodes as SequenceExamples in TFRecord files, under the names that MLGO's traces use."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from trimtab.collect.episode import STEP_REWARD, Episode
from trimtab.errors import UserError

REWARD = "reward"
DISTRIBUTION = {
    "logits": "CategoricalProjectionNetwork_logits",
    "loc": "NormalProjectionNetwork_loc",
    "scale": "NormalProjectionNetwork_scale",
}

Steps = dict[str, NDArray[Any]]
"""Named arrays whose first axis is the step."""


def episode_steps(episode: Episode, action_name: str) -> Steps:
    steps = {name: episode.observations[:, index] for index, name in enumerate(episode.features)}
    steps[action_name] = episode.actions
    steps[REWARD] = np.full(len(episode), episode.extras.get(STEP_REWARD, episode.reward), np.float32)
    return steps | {name: episode.extras[key] for key, name in DISTRIBUTION.items() if key in episode.extras}


def to_example(episode: Episode, action_name: str) -> bytes:
    example = tf.train.SequenceExample()
    for name, values in episode_steps(episode, action_name).items():
        kind = "float_list" if values.dtype.kind == "f" else "int64_list"
        features = example.feature_lists.feature_list[name].feature
        for value in values:
            getattr(features.add(), kind).value.extend(np.ravel(value).tolist())
    return bytes(example.SerializeToString())


def read_steps(example: bytes) -> Steps:
    """Each feature list of a serialised SequenceExample, as an array [step, value]. Raises ValueError."""
    try:
        lists = tf.train.SequenceExample.FromString(example).feature_lists.feature_list
    except DecodeError as error:
        raise ValueError("not a SequenceExample") from error
    steps: Steps = {}
    for name, values in lists.items():
        if values.feature and values.feature[0].HasField("float_list"):
            steps[name] = np.array([step.float_list.value for step in values.feature], np.float32)
        else:
            steps[name] = np.array([step.int64_list.value for step in values.feature], np.int64)
    return steps


def write_tfrecords(path: Path, episodes: Iterable[Episode], action_name: str) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for episode in episodes:
            writer.write(to_example(episode, action_name))


def read_tfrecords(paths: Sequence[Path]) -> Iterator[bytes]:
    for path in paths:
        try:
            yield from tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
        except tf.errors.OpError as error:
            raise UserError(f"{path} is missing or is not a whole TFRecord file.") from error
