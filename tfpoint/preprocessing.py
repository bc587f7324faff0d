"""From a raw cloud, of any size and in any units, to a model's input and on to labels.

It is all TensorFlow ops, and none of it depends on the points' order or on the rest of the batch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfpoint import ops
from tfpoint.ops import coordinates
from tfpoint.ops.ordering import Order, hash_order

MOST_SAMPLES = 4


class PointLabels(NamedTuple):
    """An answer for each input point, in input order.

    Attributes:
        labels: int32 `[B, N]`; -1 for padding and for a point that is not finite.
        confidence: float32 `[B, N]`, the label's score; 0 where the label is -1.
    """

    labels: tf.Tensor
    confidence: tf.Tensor


def prepare(
    raw: tf.Tensor, lengths: tf.Tensor | None, num_points: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Drops non-finite points, centres and scales in float64, and resamples.

    A small cloud is filled up by repetition.

    Args:
        raw: `[B, N, 3 + C]`.
        lengths: `[B]`, the real points of each cloud.
        num_points: S.

    Returns:
        float32 `[B, S, 3 + C]`, and the int32 rows `[B, S]` of `raw` that those came from.
    """
    points, _, order = _normalize(raw, lengths)
    chosen = _first(order, num_points)
    return ops.group(points, chosen), chosen


def label_points(
    score: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    raw: tf.Tensor,
    lengths: tf.Tensor | None,
    num_points: int,
    most_samples: int = MOST_SAMPLES,
) -> PointLabels:
    """Labels every point with a segmenter that takes `num_points` at a time.

    Each cloud is cut into disjoint samples, of which the first is `prepare`'s, and a short last one
    is filled up with other points. Points beyond `most_samples` samples get the answer of the
    nearest point within them.

    Args:
        score: from samples `[M, S, 3 + C]` and the cloud `[M]` that each is from, to scores
            `[M, S, parts]`.
        raw: `[B, N, 3 + C]`.
        lengths: `[B]`, the real points of each cloud.
        num_points: S.
    """
    points, real, order = _normalize(raw, lengths)
    capacity = most_samples * num_points
    sampled = ops.group(points, _first(order, capacity))
    samples = tf.reshape(sampled, [-1, most_samples, num_points, points.shape[-1]])
    # An empty cloud is scored too, as one point, so that the model never meets an empty batch.
    needed = tf.where(tf.range(most_samples) * num_points < tf.maximum(order.lengths, 1)[:, None])
    scores = score(tf.gather_nd(samples, needed), needed[:, 0])

    is_sampled = order.positions < capacity
    nearest = ops.knn(
        sampled[..., :3],
        points[..., :3],
        k=1,
        query_lengths=tf.where(order.lengths > capacity, tf.shape(points)[1], 0),
    )
    sources = tf.where(is_sampled, order.positions, nearest.indices[..., 0])

    def spread(values: tf.Tensor, missing: int) -> tf.Tensor:
        slots = tf.scatter_nd(needed, values, tf.shape(samples, tf.int64)[:3])
        answers = tf.gather(tf.reshape(slots, [-1, capacity]), sources, batch_dims=1)
        return tf.where(real, answers, tf.cast(missing, values.dtype))

    return PointLabels(
        spread(tf.argmax(scores, -1, tf.int32), -1), spread(tf.reduce_max(scores, -1), 0)
    )


def part_categories(part_counts: Sequence[int]) -> np.ndarray:
    """int32 `[parts]`, the category of each part. Part ids run through the categories."""
    return np.repeat(np.arange(len(part_counts), dtype=np.int32), part_counts)


def within_category(
    scores: tf.Tensor, categories: tf.Tensor, part_counts: Sequence[int]
) -> tf.Tensor:
    """Puts the `scores [B, N, parts]` of parts outside `categories [B]` below all others."""
    own = tf.equal(categories[:, None, None], part_categories(part_counts))
    return tf.where(own, scores, scores.dtype.min)


def _normalize(raw: tf.Tensor, lengths: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, Order]:
    """The points in float32, zero where they are not real; which are real; and their order."""
    real = coordinates.real_points(raw, lengths)
    xyz, _, _ = coordinates.to_unit_sphere(raw[..., :3], real)
    points = tf.where(real[..., None], tf.concat([xyz, tf.cast(raw[..., 3:], tf.float32)], -1), 0.0)
    return points, real, hash_order(points, real)


def _first(order: Order, count: int) -> tf.Tensor:
    places = tf.range(count) % tf.maximum(order.lengths, 1)[:, None]
    return tf.gather(order.indices, places, batch_dims=1)
