"""Farthest point sampling."""

import tensorflow as tf

from tfpoint.ops import arguments, backends, coordinates
from tfpoint.ops.arguments import TensorLike


def farthest_point_sample(
    xyz: TensorLike,
    num_samples: int | tf.Tensor,
    *,
    lengths: TensorLike | None = None,
    start: TensorLike = 0,
) -> tf.Tensor:
    """Picks points one by one, each as far as can be from those before it.

    Args:
        xyz: `[B, N, 3]`.
        num_samples: S, as an integer or a scalar tensor.
        lengths: `[B]`, the real points of each cloud.
        start: the first index, for all clouds or `[B]`. If that point is padding, the next real
            one is taken, going round to index 0.

    Returns:
        int32 `[B, S]`. Indices are distinct, even where points coincide, until the cloud runs out;
        then the sequence repeats from its start. A cloud with no real point gives zeros.
    """
    xyz = arguments.coordinates("xyz", xyz)
    lengths = arguments.lengths("lengths", lengths, xyz)
    if tf.is_tensor(num_samples):
        num_samples = arguments.integers("num_samples", num_samples)
        arguments.require(num_samples > 0, "num_samples must be positive", num_samples)
    else:
        num_samples = arguments.positive_int("num_samples", num_samples)
    [xyz] = coordinates.to_float32(xyz, lengths)
    return backends.implementation().farthest_point_sample(
        xyz, num_samples, lengths, _starts(start, xyz)
    )


def _starts(start: TensorLike, xyz: tf.Tensor) -> tf.Tensor | None:
    if type(start) is int and start == 0:
        return None
    starts, shape = arguments.integers("start", start), tf.shape(xyz)
    if starts.shape.rank == 0:
        starts = tf.fill(shape[:1], starts)
    return arguments.per_cloud("start", starts, xyz, shape[1] - 1, "the last point's index")
