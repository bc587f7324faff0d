"""Batch statistics and their use. Both are worked out in at least float32."""

import tensorflow as tf


def moments(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    wide = x if x.dtype == tf.float64 else tf.cast(x, tf.float32)
    rows = tf.reshape(wide, [-1, x.shape[-1]])
    mean = _mean(rows)
    return x, mean, _mean(tf.math.squared_difference(rows, tf.stop_gradient(mean)))


def covariance(x: tf.Tensor, axes: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and covariance of the values in the last `axes`."""
    rows = tf.reshape(x, [-1, x.shape[-axes:].num_elements()])
    mean = _mean(rows)
    deviations = rows - tf.stop_gradient(mean)
    return mean, tf.matmul(deviations, deviations, transpose_a=True) / _count(rows)


def _mean(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(rows, axis=0) / _count(rows)


def _count(rows: tf.Tensor) -> tf.Tensor:
    """At least 1: of a short batch, a replica may get no cloud."""
    return tf.cast(tf.maximum(tf.shape(rows)[0], 1), rows.dtype)


def scale_shift_relu(
    x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, addend: tf.Tensor | None
) -> tf.Tensor:
    y = tf.cast(tf.nn.relu(tf.cast(x, scale.dtype) * scale + shift), x.dtype)
    return y if addend is None else y + addend
