"""Searches and sampling as a TensorFlow user would write them, for fixed shapes."""

import numpy as np
import tensorflow as tf


def octant_search(xyz: tf.Tensor, radius: float, per_octant: int) -> tf.Tensor:
    size = xyz.shape[1]
    dx, dy, dz = (axis[:, None] - axis[..., None] for axis in tf.unstack(xyz, axis=-1))
    squared = dx * dx + dy * dy + dz * dz
    octant = (
        4 * tf.cast(dx > 0, tf.int32) + 2 * tf.cast(dy > 0, tf.int32) + tf.cast(dz > 0, tf.int32)
    )
    octant = tf.where((squared > 0) & (squared < radius * radius), octant, 8)
    earliness, centers = tf.range(size, 0, -1, tf.float32), tf.range(size)[:, None]
    slots = []
    for number in range(8):
        score, index = tf.math.top_k(tf.where(octant == number, earliness, 0.0), per_octant)
        slots.append(tf.where(score > 0, index, centers))
    return tf.stack(slots, axis=2)


def nearest(xyz: tf.Tensor) -> tf.Tensor:
    """A point's own squared norm does not change the ranking of its neighbours."""
    closeness = tf.matmul(2 * xyz, xyz, transpose_b=True) - tf.reduce_sum(xyz * xyz, -1)[:, None]
    return tf.math.top_k(closeness, 16).indices


def squared_distances(queries: tf.Tensor, xyz: tf.Tensor) -> tf.Tensor:
    norms = tf.reduce_sum(queries * queries, -1)[..., None] + tf.reduce_sum(xyz * xyz, -1)[:, None]
    return norms - tf.matmul(2 * queries, xyz, transpose_b=True)


def ball(queries: tf.Tensor, xyz: tf.Tensor, radius: float, k: int) -> tf.Tensor:
    inside = squared_distances(queries, xyz) < radius * radius
    score, index = tf.math.top_k(tf.cast(inside, tf.float32), k)
    return tf.where(score > 0, index, index[..., :1])


def interpolate(x: tf.Tensor, xyz: tf.Tensor, queries: tf.Tensor) -> tf.Tensor:
    closeness, index = tf.math.top_k(-squared_distances(queries, xyz), 3)
    weights = 1 / tf.maximum(-closeness, 1e-10)
    weights /= tf.reduce_sum(weights, -1, keepdims=True)
    return tf.reduce_sum(gather(x, index) * weights[..., None], 2)


def farthest(xyz: tf.Tensor, count: int) -> tf.Tensor:
    batch, size, _ = xyz.shape

    def step(number: tf.Tensor, latest: tf.Tensor, gaps: tf.Tensor, chosen: tf.Tensor) -> tuple:
        chosen = tf.where(tf.range(count) == number, latest[:, None], chosen)
        gaps = tf.minimum(gaps, tf.reduce_sum(tf.square(xyz - gather(xyz, latest)[:, None]), -1))
        return number + 1, tf.argmax(gaps, 1, tf.int32), gaps, chosen

    gaps, chosen = (
        tf.fill([batch, size], np.float32(np.inf)),
        tf.zeros([batch, count], tf.int32),
    )
    start = (0, chosen[:, 0], gaps, chosen)
    return tf.while_loop(lambda *_: True, step, start, maximum_iterations=count)[-1]


def gather(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(x, indices, batch_dims=1)
