"""Farthest point sampling as a loop of stock ops."""

import tensorflow as tf

from tfpoint.ops.coordinates import real_points
from tfpoint.ops.portable.distance import squared_length

# Below every distance, so that a point is never taken twice, and padding never.
_TAKEN = -1.0
# A turn of TensorFlow's loop costs more than a pick does.
_PICKS_PER_STEP = 8


def farthest_point_sample(
    xyz: tf.Tensor,
    num_samples: int | tf.Tensor,
    lengths: tf.Tensor | None,
    starts: tf.Tensor | None,
) -> tf.Tensor:
    real = real_points(xyz, lengths)
    axes = tf.unstack(tf.where(real[..., None], tf.stop_gradient(xyz), 0.0), axis=-1)
    batch, size, _ = tf.unstack(tf.shape(xyz, tf.int64))
    index = tf.range(size, dtype=tf.int64)
    preference = tf.cast(real, tf.float32)
    if starts is not None:
        preference += tf.cast(real & (index >= tf.cast(starts, tf.int64)[:, None]), tf.float32)

    # Points are numbered through the whole batch, since each op less in the loop counts.
    firsts = tf.range(batch)[:, None] * size
    columns, marks = tf.reshape(axes, [3, batch * size]), tf.fill([batch], _TAKEN)

    def take(step: tf.Tensor, gaps: tf.Tensor, picks: tf.TensorArray) -> tuple:
        taken, shape = [], tf.shape(gaps)
        for _ in range(_PICKS_PER_STEP):
            taken.append(tf.argmax(gaps, axis=1))
            latest = tf.expand_dims(taken[-1], 1) + firsts
            here = tf.unstack(tf.gather(columns, latest, axis=1))
            distances = squared_length(axis - at for axis, at in zip(axes, here, strict=True))
            flat = tf.reshape(tf.minimum(gaps, distances), [-1])
            gaps = tf.reshape(tf.tensor_scatter_nd_update(flat, latest, marks), shape)
        return step + 1, gaps, picks.write(step, tf.stack(taken))

    steps = -(-tf.minimum(num_samples, tf.shape(xyz)[1]) // _PICKS_PER_STEP)
    picks = tf.TensorArray(tf.int64, steps, element_shape=[_PICKS_PER_STEP, xyz.shape[0]])
    # No distance exceeds the largest float32, so the first pick is the one at infinity.
    is_first = index == tf.argmax(preference, axis=1)[:, None]
    gaps = tf.where(real, tf.where(is_first, float("inf"), tf.float32.max), _TAKEN)
    state = (0, gaps, picks)
    picks = tf.while_loop(lambda step, *_: step < steps, take, state, maximum_iterations=steps)[2]
    picks = tf.reshape(picks.stack(), [steps * _PICKS_PER_STEP, tf.shape(xyz)[0]])
    distinct = tf.maximum(tf.reduce_sum(tf.cast(real, tf.int64), axis=1, keepdims=True), 1)
    cycle = tf.range(num_samples, dtype=tf.int64)[None] % distinct
    indices = tf.cast(tf.gather(tf.transpose(picks), cycle, batch_dims=1), tf.int32)
    return tf.ensure_shape(indices, [xyz.shape[0], tf.get_static_value(num_samples)])
