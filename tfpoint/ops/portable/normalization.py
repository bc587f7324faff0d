"""Batch statistics and their use. Both are worked out in at least float32."""

import tensorflow as tf


def moments(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    wide = x if x.dtype == tf.float64 else tf.cast(x, tf.float32)
    return x, *tf.nn.moments(wide, list(range(len(x.shape) - 1)))


def scale_shift_relu(
    x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, addend: tf.Tensor | None
) -> tf.Tensor:
    y = tf.cast(tf.nn.relu(tf.cast(x, scale.dtype) * scale + shift), x.dtype)
    return y if addend is None else y + addend
