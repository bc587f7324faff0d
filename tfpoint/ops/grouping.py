"""Moves values between points: by index, or by distance."""

import tensorflow as tf

from tfpoint.ops import arguments, backends, coordinates, native, placement
from tfpoint.ops.arguments import TensorLike
from tfpoint.ops.neighbors import Neighbors, knn


def group(values: TensorLike, indices: TensorLike) -> tf.Tensor:
    """Gathers rows of `values [B, N, C]` by `indices [B, ...]`, into `[B, ..., C]`.

    It is differentiable. An index out of range is an error; where none can be raised (on a GPU,
    under XLA) its row is NaN.
    """
    values = arguments.features("values", values, floating=False)
    indices = arguments.integers("indices", indices)
    if indices.shape.rank == 0:
        raise ValueError("indices must have shape [B, ...]; received a scalar.")
    arguments.same_leading("indices", indices, "values", values, 1)
    implementation = backends.implementation(values.dtype)
    if implementation is native:
        return native.group(values, indices)
    indices = placement.for_stock_ops(indices)
    in_range = (indices >= 0) & (indices < tf.shape(values, indices.dtype)[1])
    if placement.on_plain_cpu() or not values.dtype.is_floating:
        arguments.require(in_range, "indices must be from 0 to the last point's index", indices)
        return implementation.group(values, indices)
    rows = implementation.group(values, tf.where(in_range, indices, 0))
    return tf.where(in_range[..., None], rows, tf.cast(float("nan"), rows.dtype))


def interpolate(
    values: TensorLike, xyz: TensorLike, queries: TensorLike, *, lengths: TensorLike | None = None
) -> tf.Tensor:
    """Carries `values [B, N, C]`, known at `xyz [B, N, 3]`, to `queries [B, Q, 3]`.

    Returns:
        `[B, Q, C]`: the mean of the three nearest points' values, weighted by 1/d². A query on a
        point gets that point's value. A query that is not finite, or whose cloud is empty, gets 0.
    """
    values, xyz = arguments.features("values", values), arguments.coordinates("xyz", xyz)
    arguments.same_leading("values", values, "xyz", xyz, 2)
    near = knn(
        xyz, arguments.coordinates("queries", queries, may_be_empty=True), k=3, lengths=lengths
    )
    weights = _weights(near)
    implementation = backends.implementation(values.dtype)
    indices = near.indices if implementation is native else placement.for_stock_ops(near.indices)
    return implementation.gather_sum(
        tf.expand_dims(values, 2), indices, tf.cast(weights, values.dtype)
    )


def _weights(near: Neighbors) -> tf.Tensor:
    if backends.cpu_only_implementation(tf.float32) is native:
        return native.inverse_distance_weights(near.squared_distances, near.counts)
    squared = tf.minimum(near.squared_distances, tf.float32.max)
    # Weights relative to the nearest point's neither overflow nor depend on the units.
    on_point = squared == 0
    weights = tf.where(on_point, 1.0, squared[..., :1] / tf.where(on_point, 1.0, squared))
    weights = tf.where(coordinates.first_of(near.counts, 3), weights, 0.0)
    return weights / tf.maximum(tf.reduce_sum(weights, -1, keepdims=True), 0.5)
