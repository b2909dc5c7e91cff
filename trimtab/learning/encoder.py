"""The TensorFlow twin of `Encoder`, with the five heads that train it."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from trimtab.runtime.inference.encoder import (
    ENCODING,
    EPSILON,
    HEADS,
    LAYERS,
    LENGTH,
    OFFSETS,
    PAD,
    REACH,
    RESERVED,
    WIDTH,
    Encoder,
    Vocabulary,
)
from trimtab.runtime.questions.eviction import ILLEGAL

LOSS_WEIGHTS = {"state": 1.0, "action": 1.0, "next_state": 1.0, "next_action": 1.0, "mlm": 10.0}
_SHORT = 16
"""Most candidates have few opcodes. Those with no more than this are run apart, without their padding."""
_CONTEXT, _KEY = 3, 16
"""The MLM head compares places by this many opcodes on each side, and by keys of this width."""

Tensors = Mapping[str, tf.Tensor]


def _normed(units: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(units, -1, keepdims=True)
    return (units - mean) * tf.math.rsqrt(variance + EPSILON)


class Model:
    def __init__(self, vocabulary: Vocabulary, state_width: int, seed: int) -> None:
        chance, self._vocabulary = np.random.default_rng(seed), vocabulary
        body = {"encode": (WIDTH, ENCODING)}
        for layer in range(LAYERS):
            body |= {f"attend{layer}": (WIDTH, 3 * WIDTH), f"merge{layer}": (WIDTH, WIDTH)}
            body |= {f"widen{layer}": (WIDTH, 2 * WIDTH), f"narrow{layer}": (2 * WIDTH, WIDTH)}
        heads = {"state": (ENCODING, state_width), "action": (ENCODING, 1), "mlm": (WIDTH, len(vocabulary))}
        heads |= {"next": (2 * ENCODING + 1, WIDTH), "next_state": (WIDTH, state_width), "next_action": (WIDTH, 1)}
        heads |= {"point": (WIDTH, 2 * _KEY + 1)}
        arrays = {"tokens": chance.normal(0, 0.5, (len(vocabulary), WIDTH))}
        arrays |= {name: chance.normal(0, 0.2, (LENGTH, WIDTH)) for name in ("from_start", "from_end")}
        for layer in range(LAYERS):  # at first, one head looks back and the other ahead
            favoured = (layer + 1) * np.resize([-1, 1], HEADS)[:, None]
            arrays[f"offsets{layer}"] = (
                -3 / (1 + 2 * layer) * np.abs(np.arange(-REACH, REACH + 1) - favoured).clip(0, 3)
            )
        for name, shape in (body | heads).items():
            arrays |= {f"{name}.kernel": chance.normal(0, shape[0] ** -0.5, shape), f"{name}.bias": np.zeros(shape[1])}
        self.weights = {name: tf.Variable(array, dtype=tf.float32) for name, array in arrays.items()}
        self._exported = [name for name in arrays if name.partition(".")[0] not in heads]
        self.weights["alike"] = tf.Variable(tf.ones(2 * _CONTEXT + 1))

    def export(self) -> Encoder:
        return Encoder(self._vocabulary, {name: self.weights[name].numpy() for name in self._exported})

    def _dense(self, name: str, units: tf.Tensor) -> tf.Tensor:
        return tf.tensordot(units, self.weights[f"{name}.kernel"], 1) + self.weights[f"{name}.bias"]

    def _transform(self, tokens: tf.Tensor, length: int) -> tf.Tensor:
        """From [row, length] to [row, length, WIDTH]."""
        left = tf.maximum(tf.math.count_nonzero(tokens != PAD, 1, keepdims=True) - 1 - np.arange(length), 0)
        units = tf.gather(self.weights["tokens"], tokens) + self.weights["from_start"][:length]
        units += tf.gather(self.weights["from_end"], left)
        padding = tf.where(tokens == PAD, ILLEGAL, 0.0)[:, None, None, :]
        for layer in range(LAYERS):
            projected = tf.reshape(
                self._dense(f"attend{layer}", _normed(units)), [-1, length, 3, HEADS, WIDTH // HEADS]
            )
            query, key, value = tf.unstack(tf.transpose(projected, [2, 0, 3, 1, 4]))
            logits = tf.matmul(query / (WIDTH // HEADS) ** 0.5, key, transpose_b=True) + padding
            attention = tf.nn.softmax(
                logits + tf.gather(self.weights[f"offsets{layer}"], OFFSETS[:length, :length], axis=1)
            )
            mixed = tf.reshape(tf.transpose(attention @ value, [0, 2, 1, 3]), [-1, length, WIDTH])
            units += self._dense(f"merge{layer}", mixed)
            units += self._dense(f"narrow{layer}", tf.nn.relu(self._dense(f"widen{layer}", _normed(units))))
        return _normed(units)

    def _guess(self, tokens: tf.Tensor, states: tf.Tensor, length: int) -> tf.Tensor:
        """The logarithm of each opcode's probability, [row, length, vocabulary].

        A long live range repeats a few patterns of its own, which no training set holds. So the head may
        point at a visible opcode of the sequence, mostly one with the same neighbours, in place of naming one.
        """
        visible = (tokens >= RESERVED)[:, None, :]
        same = tf.cast((tokens[:, :, None] == tokens[:, None, :]) & visible, tf.float32)
        same = tf.pad(same, [[0, 0], [_CONTEXT] * 2, [_CONTEXT] * 2])
        query, key, naming = tf.split(self._dense("point", states), [_KEY, _KEY, 1], -1)
        logits = tf.matmul(query, key, transpose_b=True) / _KEY
        for shift, weight in enumerate(tf.unstack(self.weights["alike"])):
            logits += weight * same[:, shift : shift + length, shift : shift + length]
        shares = tf.nn.softmax(tf.concat([tf.where(visible, logits, ILLEGAL), naming + 3], -1))
        named = shares[..., -1:] * tf.nn.softmax(self._dense("mlm", states))
        return tf.math.log(named + shares[..., :-1] @ tf.one_hot(tokens, len(self._vocabulary)) + 1e-9)

    def encode(self, opcodes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Encodings [pair, candidate, ENCODING], and a guess at each opcode that is not padding, in order."""
        rows = tf.reshape(opcodes, [-1, LENGTH])
        counts = tf.math.count_nonzero(rows != PAD, 1)
        places, states, guesses = [], [], []
        for fewest, length in ((0, _SHORT), (_SHORT, LENGTH)):
            chosen = tf.where((counts > fewest) & (counts <= length))[:, 0]
            tokens = tf.gather(rows, chosen)[:, :length]
            transformed = self._transform(tokens, length)
            states.append(tf.boolean_mask(transformed, tokens != PAD))
            guesses.append(tf.boolean_mask(self._guess(tokens, transformed, length), tokens != PAD))
            places.append(tf.boolean_mask(chosen[:, None] * LENGTH + np.arange(length), tokens != PAD))
        place, state = tf.concat(places, 0), tf.concat(states, 0)
        pooled = tf.math.unsorted_segment_mean(state, place // LENGTH, tf.shape(rows)[0])
        encodings = self._dense("encode", pooled) * tf.cast(counts > 0, tf.float32)[:, None]
        return tf.reshape(encodings, [-1, opcodes.shape[1], ENCODING]), tf.gather(
            tf.concat(guesses, 0), tf.argsort(place)
        )

    def __call__(self, inputs: Tensors) -> dict[str, tf.Tensor]:
        """`mlm` has a row for each opcode that is not padding."""
        encodings, guesses = self.encode(inputs["opcodes"])
        is_chosen = tf.one_hot(inputs["action"], encodings.shape[1])[..., None]
        chosen = tf.broadcast_to(tf.reduce_sum(encodings * is_chosen, 1, keepdims=True), tf.shape(encodings))
        after = tf.nn.relu(self._dense("next", tf.concat([encodings, chosen, is_chosen], -1)))
        return {
            "state": self._dense("state", encodings),
            "action": tf.where(inputs["mask"], self._dense("action", encodings)[..., 0], ILLEGAL),
            "next_state": self._dense("next_state", after),
            "next_action": tf.where(inputs["next_mask"], self._dense("next_action", after)[..., 0], ILLEGAL),
            "mlm": guesses,
        }

    def tally(self, inputs: Tensors, labels: Tensors, weights: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """For each head's loss, and each accuracy, its weighted sum and the sum of its weights."""
        outputs, real = self(inputs), inputs["opcodes"] != PAD
        labels = {**labels, "mlm": tf.boolean_mask(labels["mlm"], real)}
        weights = {**weights, "mlm": tf.boolean_mask(weights["mlm"][..., 0], real)}
        values = {}
        for head, output in outputs.items():
            if head.endswith("state"):
                values[head, "loss"] = tf.reduce_mean(tf.square(output - labels[head]), -1)
            else:
                values[head, "loss"] = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[head], output)
                values[head, "accuracy"] = tf.argmax(output, -1, labels[head].dtype) == labels[head]
        values["mlm", "majority_accuracy"] = labels["mlm"] == self._vocabulary.tokens(self._vocabulary.names[0])[0]
        return {
            f"{head}_{kind}": (tf.reduce_sum(tf.cast(value, tf.float32) * weights[head]), tf.reduce_sum(weights[head]))
            for (head, kind), value in values.items()
        }
