"""Top-k pooling."""

import tensorflow as tf

from tfpoint.ops import arguments, backends
from tfpoint.ops.arguments import TensorLike


def top_k_pool(features: TensorLike, k: int, *, lengths: TensorLike | None = None) -> tf.Tensor:
    """Takes the k largest values of each channel of `features [B, N, C]`.

    Returns:
        `[B, k, C]`, largest first, differentiable. NaN counts as largest, so it is never hidden.
        k may exceed N only if `lengths` is given: a short cloud then repeats its smallest value,
        and an empty one gives zeros.
    """
    features, k = arguments.features("features", features), arguments.positive_int("k", k)
    lengths = arguments.lengths("lengths", lengths, features)
    if lengths is None:
        size, rule = features.shape[1], f"features must have at least k={k} points"
        if size is None:
            arguments.require(tf.shape(features)[1] >= k, rule, tf.shape(features)[1])
        elif size < k:
            raise ValueError(f"{rule}; received {size}.")
    wide = features if features.dtype == tf.float64 else tf.cast(features, tf.float32)
    pooled = backends.implementation(wide.dtype).top_k_pool(wide, k, lengths)
    return tf.cast(pooled, features.dtype)
