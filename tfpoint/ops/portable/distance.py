"""The one rule for distance."""

from collections.abc import Iterable

import tensorflow as tf

from tfpoint.ops import placement


def squared_length(offsets: Iterable[tf.Tensor]) -> tf.Tensor:
    """`(dx*dx + dy*dy) + dz*dz`, rounded at every step, and at most the largest float32."""
    squares = [tf.square(offset) for offset in offsets]
    if not placement.on_plain_cpu():
        # Or XLA would fuse each square with the next addition, which changes last bits.
        squares = [tf.minimum(square, tf.float32.max) for square in squares]
    dx, dy, dz = squares
    # The inner minimum keeps Grappler from regrouping the additions.
    return tf.minimum(tf.minimum(dx + dy, tf.float32.max) + dz, tf.float32.max)
