"""Where an op that is made now will run, and what it may do there."""

import tensorflow as tf


def in_xla() -> bool:
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def on_gpu() -> bool:
    """Whether an op made here goes to a GPU. One with no device named does."""
    if not tf.config.get_visible_devices("GPU"):
        return False
    device = tf.identity(0.0).device
    if not device:  # A function's ops go where it is called.
        with tf.init_scope():
            device = tf.identity(0.0).device
    return "CPU" not in device


def for_stock_ops(indices: tf.Tensor) -> tf.Tensor:
    """Beside a GPU, TensorFlow would take int32 indices to the host to work on them."""
    return tf.cast(indices, tf.int64) if on_gpu() else indices


def on_plain_cpu() -> bool:
    """Whether values may raise errors and decide shapes. XLA allows neither; a GPU would wait."""
    return not (in_xla() or on_gpu())
