"""Train the live-range encoder, and measure it."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from trimtab.learning.encoder import LOSS_WEIGHTS, Model
from trimtab.learning.traces import TraceSurvey
from trimtab.runtime.inference.quantiles import EXPANSION

BATCH = 16
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.05
MOST_PASSES, _FEWEST_STEPS = 12, 200
"""A small corpus is learnt by heart long before a budget is spent."""
_STEPS_A_REPORT = 100
_MOST_MEASURED = 4000


def _means(tallies: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    sums: dict[str, Any] = defaultdict(lambda: np.zeros(2))
    for tally in tallies:
        for name, pair in tally.items():
            sums[name] += [float(value) for value in pair]
    return {name: float(total / max(weight, 1)) for name, (total, weight) in sums.items()}


class Pretraining:
    def __init__(self, survey: TraceSurvey, seed: int) -> None:
        self.model = Model(survey.vocabulary, len(survey.features) * EXPANSION, seed)
        self.steps, self._planned = 0, max(MOST_PASSES * survey.pairs // BATCH, _FEWEST_STEPS)
        self._optimiser = tf_keras.optimizers.AdamW(
            _LEARNING_RATE, _WEIGHT_DECAY, global_clipnorm=10, jit_compile=False
        )

    def _step(self, batch: Any) -> Any:
        variables = list(self.model.weights.values())
        with tf.GradientTape() as tape:
            tally = self.model.tally(*batch)
            loss = sum(weight * tf.math.divide_no_nan(*tally[f"{head}_loss"]) for head, weight in LOSS_WEIGHTS.items())
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, variables))
        self._optimiser.apply_gradients(zip(gradients, variables, strict=True))
        return tally

    def train(self, pairs: tf.data.Dataset, budget_left: Callable[[], float]) -> Iterator[dict[str, float]]:
        """Yields the training metrics now and then. The learning rate falls to 0 with the steps or the budget."""
        dataset = pairs.batch(BATCH).prefetch(2)
        step = tf.function(self._step, input_signature=[dataset.element_spec], autograph=False)
        seconds, tallies = max(budget_left(), 1e-3), []
        for batch in dataset:
            done = max(self.steps / self._planned, 1 - budget_left() / seconds)
            if done >= 1:
                break
            self._optimiser.learning_rate.assign(_LEARNING_RATE * min(1, 2 * (1 - done)))
            tallies.append(step(batch))
            self.steps += 1
            if len(tallies) == _STEPS_A_REPORT:
                yield _means(tallies)
                tallies = []
        if tallies:
            yield _means(tallies)

    def measure(self, pairs: tf.data.Dataset) -> dict[str, float]:
        dataset = pairs.take(_MOST_MEASURED).batch(4 * BATCH)
        tally = tf.function(self.model.tally, input_signature=dataset.element_spec, autograph=False)
        return _means(itertools.starmap(tally, dataset))
