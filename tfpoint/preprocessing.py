"""From a raw cloud, of any size and in any units, to a model's input and on to labels.

It is all TensorFlow ops, and none of it depends on the points' order or on the rest of the batch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfpoint import ops
from tfpoint.ops import coordinates
from tfpoint.ops.ordering import Order, hash_order

MOST_SAMPLES = 4
SPREAD_NEIGHBORS = 8


class PointLabels(NamedTuple):
    """An answer for each input point, in input order.

    Attributes:
        labels: int32 `[B, N]`; -1 for padding and for a point that is not finite.
        confidence: float32 `[B, N]`, the label's score; 0 where the label is -1.
    """

    labels: tf.Tensor
    confidence: tf.Tensor


class Normalized(NamedTuple):
    """Clouds in the unit sphere.

    Attributes:
        points: float32 `[B, N, 3 + C]`, zero where they are not `real [B, N]`.
        order: of the distinct points, by hash. Any prefix of it is a uniform sample.
        radii: float64 `[B]`, in the raw units.
    """

    points: tf.Tensor
    real: tf.Tensor
    order: Order
    radii: tf.Tensor


def normalize(raw: tf.Tensor, lengths: tf.Tensor | None, normals: bool = False) -> Normalized:
    """Drops the non-finite points of `raw [B, N, 3 + C]`, and centres and scales in float64.

    With `normals`, channels 3 to 5 get unit length.
    """
    extra = tf.cast(raw[..., 3:], tf.float32)
    real = coordinates.real_points(raw[..., :3], lengths) & coordinates.real_points(extra)
    xyz, _, radii = coordinates.to_unit_sphere(raw[..., :3], real)
    if normals:
        extra = tf.concat([tf.math.l2_normalize(extra[..., :3], axis=-1), extra[..., 3:]], axis=-1)
    points = tf.concat([xyz, extra], axis=-1)
    real &= coordinates.real_points(xyz)  # A cloud can be too wide even for float64.
    order = hash_order(tf.where(real[..., None], points, np.nan))
    return Normalized(tf.where(real[..., None], points, 0.0), real, order, radii)


def sample(clouds: Normalized, num_points: int) -> tuple[tf.Tensor, tf.Tensor]:
    """A model's input `[B, num_points, 3 + C]`, and the int32 rows that its points came from."""
    chosen = _first(clouds.order, num_points)
    return densify(ops.group(clouds.points, chosen), clouds.order.lengths), chosen


def densify(points: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Spreads out the copies that fill up `points [B, S, 3 + C]` after the first `lengths [B]`.

    A model counts a repeated point once, and does badly on a cloud much sparser than it was trained
    on. So each copy moves some way toward two of its point's nearest neighbours.
    """
    spread = partial(_spread_copies, points, tf.minimum(lengths, points.shape[1]))
    return tf.cond(tf.reduce_any(lengths < points.shape[1]), spread, lambda: points)


def _spread_copies(points: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    size, xyz = points.shape[1], points[..., :3]
    queries = tf.where(lengths < size, size, 0)
    near = ops.knn(xyz, xyz, k=1 + SPREAD_NEIGHBORS, lengths=lengths, query_lengths=queries)
    # Each place draws the same numbers in every cloud.
    random = np.random.RandomState(0)
    weights = np.zeros((size, 1 + SPREAD_NEIGHBORS), np.float32)
    pairs = 1 + random.rand(size, SPREAD_NEIGHBORS).argsort(axis=1)[:, :2]
    np.put_along_axis(weights, pairs, random.dirichlet([1, 1, 1], size)[:, :2], axis=1)
    steps = tf.reduce_sum((ops.group(xyz, near.indices) - xyz[:, :, None]) * weights[..., None], 2)
    moved = tf.concat([xyz + steps, points[..., 3:]], axis=-1)
    return tf.where(coordinates.first_of(lengths, size)[..., None], points, moved)


def label_points(
    score: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    clouds: Normalized,
    num_points: int,
    most_samples: int = MOST_SAMPLES,
) -> PointLabels:
    """Labels every point with a segmenter that takes `num_points` at a time.

    Each cloud is cut into disjoint samples, of which the first is `sample`'s, and a short last one
    is filled up with other points. Points beyond `most_samples` samples get the answer of the
    nearest point within them.

    Args:
        score: from samples `[M, S, 3 + C]` and the cloud `[M]` that each is from, to scores
            `[M, S, parts]`.
        num_points: S.
    """
    points, real, order, _ = clouds
    capacity = most_samples * num_points
    sampled = ops.group(points, _first(order, capacity))
    samples = tf.reshape(sampled, [-1, most_samples, num_points, points.shape[-1]])
    # An empty cloud is scored too, as one point, so that the model never meets an empty batch.
    needed = tf.where(tf.range(most_samples) * num_points < tf.maximum(order.lengths, 1)[:, None])
    owners = needed[:, 0]
    scores = score(densify(tf.gather_nd(samples, needed), tf.gather(order.lengths, owners)), owners)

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


def _first(order: Order, count: int) -> tf.Tensor:
    places = tf.range(count) % tf.maximum(order.lengths, 1)[:, None]
    return tf.gather(order.indices, places, batch_dims=1)
