"""The TensorFlow twin of the quantile preprocessing."""

import numpy as np
import tensorflow as tf

from trimtab.runtime.inference.quantiles import BASIS, EXPANSION


def ranked(values: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
    """From values [feature, row] to inputs [row, feature * EXPANSION]."""
    reached = tf.searchsorted(edges, tf.where(tf.math.is_nan(values), -np.inf, values), side="right")
    return tf.reshape(tf.gather(BASIS, tf.transpose(reached)), [-1, edges.shape[0] * EXPANSION])
