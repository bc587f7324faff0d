"""Farthest point sampling as a loop of stock ops."""

import tensorflow as tf

from tfpoint.ops.coordinates import real_points
from tfpoint.ops.portable.distance import squared_length

# Below every distance, so that a point is never taken twice, and padding never.
_TAKEN = -1.0


def farthest_point_sample(
    xyz: tf.Tensor,
    num_samples: int | tf.Tensor,
    lengths: tf.Tensor | None,
    starts: tf.Tensor | None,
) -> tf.Tensor:
    real = real_points(xyz, lengths)
    axes = tf.unstack(tf.where(real[..., None], tf.stop_gradient(xyz), 0.0), axis=-1)
    size = tf.shape(xyz)[1]
    index = tf.range(size, dtype=tf.int64)
    preference = tf.cast(real, tf.float32)
    if starts is not None:
        preference += tf.cast(real & (index >= tf.cast(starts, tf.int64)[:, None]), tf.float32)

    def take(step: tf.Tensor, taken: tf.Tensor, gaps: tf.Tensor, picks: tf.TensorArray) -> tuple:
        here = [tf.gather(axis, taken, batch_dims=1)[:, None] for axis in axes]
        distances = squared_length(axis - point for axis, point in zip(axes, here, strict=True))
        gaps = tf.where(index == taken[:, None], _TAKEN, tf.minimum(gaps, distances))
        return step + 1, tf.argmax(gaps, axis=1), gaps, picks.write(step, taken)

    steps = tf.minimum(num_samples, size)
    first = tf.argmax(preference, axis=1)
    picks = tf.TensorArray(tf.int64, steps, element_shape=first.shape)
    state = (0, first, tf.where(real, float("inf"), _TAKEN), picks)
    picks = tf.while_loop(lambda step, *_: step < steps, take, state, maximum_iterations=steps)[3]
    distinct = tf.maximum(tf.reduce_sum(tf.cast(real, tf.int64), axis=1, keepdims=True), 1)
    cycle = tf.range(num_samples, dtype=tf.int64)[None] % distinct
    indices = tf.cast(tf.gather(tf.transpose(picks.stack()), cycle, batch_dims=1), tf.int32)
    return tf.ensure_shape(indices, [xyz.shape[0], tf.get_static_value(num_samples)])
