"""The compiled ops, under the signatures of `tfpoint.ops.portable`. Arguments come checked."""

from typing import Any

import tensorflow as tf

from tfpoint.ops.native import gradients  # noqa: F401  (registers them)
from tfpoint.ops.native.library import OPS

Found = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def _optional(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    return [] if tensor is None else [tensor]


def farthest_point_sample(
    xyz: tf.Tensor,
    num_samples: int | tf.Tensor,
    lengths: tf.Tensor | None,
    starts: tf.Tensor | None,
) -> tf.Tensor:
    return OPS.tfpoint_farthest_point_sample(
        num_samples, xyz, _optional(lengths), _optional(starts)
    )


def knn(
    xyz: tf.Tensor,
    lengths: tf.Tensor | None,
    queries: tf.Tensor,
    query_lengths: tf.Tensor | None,
    k: int,
) -> Found:
    return OPS.tfpoint_knn(xyz, _optional(lengths), queries, _optional(query_lengths), k=k)


def ball_query(
    xyz: tf.Tensor,
    lengths: tf.Tensor | None,
    queries: tf.Tensor,
    query_lengths: tf.Tensor | None,
    radius: float,
    k: int,
) -> Found:
    return OPS.tfpoint_ball_query(
        xyz, _optional(lengths), queries, _optional(query_lengths), radius=radius, k=k
    )


def octant_search(
    xyz: tf.Tensor, lengths: tf.Tensor | None, radius: float, per_octant: int, nearest: bool
) -> Found:
    return OPS.tfpoint_octant_search(
        xyz, _optional(lengths), radius=radius, per_octant=per_octant, nearest=nearest
    )


def group(table: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return OPS.tfpoint_group(table, indices)


def gather_sum(table: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    return OPS.tfpoint_gather_sum(table, indices, _optional(weights))


def inverse_distance_weights(squared_distances: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    return OPS.tfpoint_inverse_distance_weights(squared_distances, counts)


def top_k_pool(features: tf.Tensor, k: int, lengths: tf.Tensor | None) -> tf.Tensor:
    return OPS.tfpoint_top_k_pool(features, _optional(lengths), k=k).values


def hash_order(rows: tf.Tensor, cells: str) -> Found:
    return OPS.tfpoint_hash_order(rows, cells=cells)


def _factors(kernel: tf.Tensor) -> dict[str, Any]:
    """The fused ops take and give float32. A kernel's dtype says how exact its products must be."""
    return {"kernel": tf.cast(kernel, tf.float32), "rounded": kernel.dtype == tf.bfloat16}


def dense(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return OPS.tfpoint_dense(x, kernel)


def moments(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return OPS.tfpoint_moments(x)


def scale_shift_relu(
    x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, addend: tf.Tensor | None
) -> tf.Tensor:
    return OPS.tfpoint_scale_shift_relu(x, scale, shift, _optional(addend))


def octant_moments(
    table: tf.Tensor, centers: tf.Tensor, indices: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    return OPS.tfpoint_octant_moments(table, centers, indices)


def octant_dense(
    table: tf.Tensor,
    centers: tf.Tensor,
    indices: tf.Tensor,
    scale: tf.Tensor,
    shift: tf.Tensor,
    kernel: tf.Tensor,
) -> tf.Tensor:
    return OPS.tfpoint_octant_dense(table, centers, indices, scale, shift, **_factors(kernel))


def edge_moments(*edges: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return OPS.tfpoint_edge_moments(*edges)


def power_covariance(
    table: tf.Tensor, centers: tf.Tensor, indices: tf.Tensor, degree: int
) -> tuple[tf.Tensor, tf.Tensor]:
    return OPS.tfpoint_power_covariance(table, centers, indices, degree=degree)


def modulated_dense(*inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return OPS.tfpoint_modulated_dense(*inputs, **_factors(kernel))


def dense_max(*inputs: tf.Tensor, kernel: tf.Tensor, measure: bool) -> tuple[tf.Tensor, ...]:
    return OPS.tfpoint_dense_max(*inputs, **_factors(kernel), measure=measure)
