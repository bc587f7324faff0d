"""What a training minimises."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfpoint import preprocessing
from tfpoint.data import Split
from tfpoint.training.recipes import CLASS_WEIGHTS, Recipe


def batch_loss(
    part_counts: Sequence[int] | None,
    recipe: Recipe,
    inputs: Any,
    labels: tf.Tensor,
    logits: tf.Tensor,
    weights: np.ndarray | float = 1.0,
) -> tf.Tensor:
    loss = mean_loss(labels, logits, recipe.label_smoothing, weights)
    if not part_counts or recipe.category_weight == 1:
        return loss
    own_logits = preprocessing.within_category(logits, inputs["category"], part_counts)
    within = mean_loss(labels, own_logits, 0.0, weights)
    return within + recipe.category_weight * (loss - within)


def mean_loss(
    labels: tf.Tensor, logits: tf.Tensor, smoothing: float, weights: np.ndarray | float = 1.0
) -> tf.Tensor:
    """Weighs each label by its entry in `weights`. A negative label counts for nothing."""
    truth = tf.one_hot(labels, logits.shape[-1])
    losses = keras.losses.categorical_crossentropy(truth, logits, True, label_smoothing=smoothing)
    total = tf.reduce_sum(losses * tf.reduce_sum(truth * weights, axis=-1))
    return tf.math.divide_no_nan(total, tf.reduce_sum(truth))


def class_weights(split: Split, outputs: int, recipe: Recipe) -> np.ndarray:
    """A weight for each label, such that their mean over the split is 1."""
    if recipe.class_weights == "none":
        return np.ones(outputs, np.float32)
    counts = split.label_counts(outputs)
    weights = np.maximum(counts, 1) ** CLASS_WEIGHTS[recipe.class_weights]
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)
