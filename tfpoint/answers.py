"""From prepared clouds, through a model, to its answers. Evaluation and prediction share this."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfpoint import preprocessing
from tfpoint.description import Description

# From a model's inputs to its probabilities.
Scorer = Callable[[Any], tf.Tensor]


class Classes(NamedTuple):
    """`probabilities [B, classes]`, and the place `[B]` of the up axis that gave them."""

    probabilities: tf.Tensor
    up_axes: tf.Tensor


class Parts(NamedTuple):
    """The fields of `PointLabels`, and the place `[B]` of the up axis that gave them."""

    labels: tf.Tensor
    confidence: tf.Tensor
    up_axes: tf.Tensor


def scorer_of(model: Any, description: Description) -> Scorer:
    def score(inputs: Any) -> tf.Tensor:
        scores = tf.cast(model(inputs, training=False), tf.float32)
        return tf.nn.softmax(scores) if description.logits else scores

    return score


def classify(
    score: Scorer, description: Description, samples: tf.Tensor, up_axes: Sequence[str]
) -> Classes:
    """Takes each of `up_axes` to be up in `samples [B, S, C]`, and keeps the surest answer."""
    tries = _by_axis(score(_each_way_up(samples, description, up_axes)), up_axes)
    best = tf.argmax(tf.reduce_max(tries, axis=-1), axis=1)
    return Classes(tf.gather(tries, best, batch_dims=1), best)


def segment(
    score: Scorer,
    description: Description,
    clouds: preprocessing.Normalized,
    categories: tf.Tensor | None,
    up_axes: Sequence[str],
    finish: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = lambda samples, _: samples,
) -> Parts:
    """The same for every point. `finish(samples, their clouds)` completes their channels."""
    chosen = []

    def score_parts(points: tf.Tensor, owners: tf.Tensor) -> tf.Tensor:
        if description.part_counts is None:
            return score(points)
        category = tf.tile(tf.gather(categories, owners), [len(up_axes)])
        scores = score({"points": points, "category": category})
        scores = tf.nn.relu(
            preprocessing.within_category(scores + 1e-30, category, description.part_counts)
        )
        return scores / tf.reduce_sum(scores, axis=-1, keepdims=True)

    def score_samples(samples: tf.Tensor, owners: tf.Tensor) -> tf.Tensor:
        points = _each_way_up(finish(samples, owners), description, up_axes)
        tries = _by_axis(score_parts(points, owners), up_axes)
        sureness = tf.reduce_mean(tf.reduce_max(tries, axis=-1), axis=-1)
        totals = tf.math.unsorted_segment_sum(sureness, owners, tf.shape(clouds.points)[0])
        chosen.append(tf.argmax(totals, axis=1))
        return tf.gather(tries, tf.gather(chosen[0], owners), batch_dims=1)

    labels, confidence = preprocessing.label_points(score_samples, clouds, description.num_points)
    return Parts(labels, confidence, chosen[0])


def _each_way_up(samples: tf.Tensor, description: Description, up_axes: Sequence[str]) -> tf.Tensor:
    """One batch for all the axes, so that a graph holds the model once."""
    return tf.concat([_turned(samples, description, axis) for axis in up_axes], axis=0)


def _by_axis(scores: tf.Tensor, up_axes: Sequence[str]) -> tf.Tensor:
    return tf.stack(tf.split(scores, len(up_axes)), axis=1)


def _turned(points: tf.Tensor, description: Description, up_axis: str) -> tf.Tensor:
    if up_axis == description.model_up_axis:
        return points
    columns, signs = description.channels.turning(up_axis, description.model_up_axis)
    return tf.gather(points, columns, axis=-1) * signs
