"""From a raw cloud, of any size and in any units, to a model's input, in TensorFlow ops."""

import tensorflow as tf

from tfpoint import ops
from tfpoint.ops import coordinates
from tfpoint.ops.ordering import hash_order


def prepare(
    raw: tf.Tensor, lengths: tf.Tensor | None, num_points: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Drops non-finite points, centres and scales in float64, and resamples.

    The sample does not depend on the points' order. A small cloud is filled up by repetition.

    Args:
        raw: `[B, N, 3 + C]`.
        lengths: `[B]`, the real points of each cloud.
        num_points: S.

    Returns:
        float32 `[B, S, 3 + C]`, and the int32 rows `[B, S]` of `raw` that those came from.
    """
    real = coordinates.real_points(raw, lengths)
    xyz, _, _ = coordinates.to_unit_sphere(raw[..., :3], real)
    points = tf.concat([xyz, tf.cast(raw[..., 3:], tf.float32)], axis=-1)
    order = hash_order(points, real)
    places = tf.range(num_points) % tf.maximum(order.lengths, 1)[:, None]
    chosen = tf.gather(order.indices, places, batch_dims=1)
    return ops.group(points, chosen), chosen
