"""The one rule for distance."""

from collections.abc import Iterable

import tensorflow as tf


def squared_length(offsets: Iterable[tf.Tensor]) -> tf.Tensor:
    """`(dx*dx + dy*dy) + dz*dz`, rounded at every step, and at most the largest float32."""
    # The minimum keeps XLA from fusing each square with the next addition, which changes last bits.
    dx, dy, dz = (tf.minimum(offset * offset, tf.float32.max) for offset in offsets)
    # Nested minimums also keep Grappler from regrouping the additions.
    return tf.minimum(tf.minimum(dx + dy, tf.float32.max) + dz, tf.float32.max)
