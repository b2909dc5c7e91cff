"""The live-range dataset, a stage a function: read, roll, split, preprocess, shuffle and MLM.

Each turns one stream into another. Memory holds one module's traces and the shuffle's buffer.
"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text as text
from numpy.typing import NDArray

from trimtab.collect.episode import OPCODES
from trimtab.learning.ranks import ranked
from trimtab.learning.traces import stream
from trimtab.runtime.inference import encoder
from trimtab.runtime.inference.encoder import LENGTH, PAD, RESERVED, Vocabulary
from trimtab.runtime.questions.eviction import MASK, Eviction

TOKENS = "lr_use_def_opcode"
RATE, MOST_SELECTED = 0.2, 128
_MASKED, _RANDOM = 0.8, 0.1
SHUFFLED = 2048
_AT_ONCE = 64

Nest = dict[str, Any]


def read(files: Sequence[Path], features: Sequence[str], vocabulary: Vocabulary, seed: int = 0) -> tf.data.Dataset:
    """An element is one function's steps. Each pass takes the modules in a new order."""
    chance, candidates = random.Random(seed), next(stream(files)).observations.shape[2]

    def functions() -> Iterator[Nest]:
        for episode in stream(chance.sample(files, len(files))):
            tokens = np.full((len(episode), candidates, LENGTH), PAD, np.int32)
            for step, opcodes in zip(tokens, episode.extras[OPCODES], strict=True):
                for row, own in zip(step, map(vocabulary.tokens, opcodes.split(";")), strict=True):
                    row[: len(own)] = own
            yield {name: episode.column(name) for name in features} | {TOKENS: tokens, Eviction.ACTION: episode.actions}

    signature = dict.fromkeys(features, tf.TensorSpec([None, candidates])) | {
        TOKENS: tf.TensorSpec([None, candidates, LENGTH], tf.int32),
        Eviction.ACTION: tf.TensorSpec([None], tf.int64),
    }
    return tf.data.Dataset.from_generator(functions, output_signature=signature)


def roll(functions: tf.data.Dataset) -> tf.data.Dataset:
    """Pair each step with the next one of its function."""
    return functions.map(lambda steps: ({k: v[:-1] for k, v in steps.items()}, {k: v[1:] for k, v in steps.items()}))


def split(pairs: tf.data.Dataset) -> tf.data.Dataset:
    """Part the observation from the action, in both steps."""

    def part(steps: Nest, prefix: str) -> Nest:
        observation = {name: values for name, values in steps.items() if name != Eviction.ACTION}
        return {f"{prefix}observation": observation, f"{prefix}action": steps[Eviction.ACTION]}

    return pairs.map(lambda current, following: part(current, "") | part(following, "next_"))


def preprocess(pairs: tf.data.Dataset, features: Sequence[str], edges: NDArray[np.float32]) -> tf.data.Dataset:
    """Normalise the features and join them into a state for each candidate."""

    def prepare(pair: Nest) -> Nest:
        prepared = {"opcodes": pair["observation"][TOKENS]}
        for prefix in ("", "next_"):
            observation = pair[f"{prefix}observation"]
            rows = ranked(tf.stack([tf.reshape(observation[name], [-1]) for name in features]), tf.constant(edges))
            prepared[f"{prefix}state"] = tf.reshape(rows, [-1, observation[MASK].shape[1], rows.shape[1]])
            prepared[f"{prefix}mask"] = observation[MASK] > 0
            prepared[f"{prefix}action"] = pair[f"{prefix}action"]
        return prepared

    return pairs.map(prepare)


def shuffle(pairs: tf.data.Dataset, seed: int) -> tf.data.Dataset:
    """From here on, an element is one pair."""
    return pairs.unbatch().shuffle(SHUFFLED, seed)


def example(pair: Nest, hidden: tf.Tensor, selected: tf.Tensor) -> tuple[Nest, Nest, Nest]:
    """Inputs, labels and sample weights, from a pair, its opcodes with some hidden, and where those are."""
    every = tf.ones_like(pair["action"], tf.float32)
    return (
        {"opcodes": hidden} | {name: pair[name] for name in ("mask", "action", "next_mask")},
        {name: pair[name] for name in ("state", "action", "next_state", "next_action")} | {"mlm": pair["opcodes"]},
        {"action": every, "next_action": every, "mlm": selected}
        | {f"{prefix}state": tf.cast(pair[f"{prefix}mask"], tf.float32) for prefix in ("", "next_")},
    )


def mlm(pairs: tf.data.Dataset, vocabulary_size: int, rate: float = RATE, seed: int = 0) -> tf.data.Dataset:
    """Hide some opcodes, and give (inputs, labels, sample weights). Only the labels know what was hidden.

    The rate holds for a decision's opcodes together. Candidate by candidate, rounding would inflate it.
    """
    tf.random.set_seed(seed)
    # The library draws a random replacement from 0 up, so tokens are shifted until real opcodes start there.
    chooser = text.MaskValuesChooser(vocabulary_size - RESERVED, encoder.MASK - RESERVED, _MASKED, _RANDOM)

    @tf.autograph.experimental.do_not_convert
    def hide(number: tf.Tensor, pair: Nest) -> tuple[Nest, Nest, Nest]:
        def shuffled(positions: tf.Tensor) -> tf.Tensor:
            # Rows are shuffled in parallel, so one generator for all would not repeat itself.
            row = tf.reduce_sum(tf.cast(positions, tf.int64))
            return tf.random.experimental.stateless_shuffle(positions, [(seed % 2**31 << 32) + number, row])

        selector = text.RandomItemSelector(MOST_SELECTED, rate, [PAD - RESERVED], shuffled)
        opcodes, candidates = pair["opcodes"], pair["opcodes"].shape[1]
        shape = [-1, candidates, LENGTH]
        rows = tf.RaggedTensor.from_tensor(tf.reshape(opcodes - RESERVED, [-1, candidates * LENGTH]))
        hidden, positions, _ = text.mask_language_model(rows, selector, chooser)
        selected = positions.value_rowids() * candidates * LENGTH + tf.cast(positions.flat_values, tf.int64)
        weights = tf.scatter_nd(selected[:, None], tf.ones_like(selected, tf.float32), [tf.size(opcodes, tf.int64)])
        return example(pair, tf.reshape(hidden.flat_values + RESERVED, shape), tf.reshape(weights, [*shape, 1]))

    return pairs.batch(_AT_ONCE).enumerate().map(hide).unbatch()
