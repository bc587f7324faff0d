"""Layers that move features: to neighbours, to other points, or into one row a cloud."""

from typing import Any

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.layers.searches import scan_order
from tfpoint.ops import arguments


class _ValuesLayer(PointLayer):
    """Keeps its input's dtype, so that coordinates can pass through under mixed precision."""

    def build(self, values_shape: Shape) -> None:
        arguments.check_layout("values", values_shape)


@register
class Grouping(_ValuesLayer):
    """`layer(values, indices)` is `ops.group`."""

    def call(self, values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return ops.group(values, indices)

    def compute_output_spec(
        self, values: keras.KerasTensor, indices: keras.KerasTensor
    ) -> keras.KerasTensor:
        return keras.KerasTensor((*indices.shape, values.shape[-1]), values.dtype)


@register
class Interpolation(_ValuesLayer):
    """`layer(values, xyz, queries)` is `ops.interpolate`, whatever the order of the points."""

    def call(self, values: tf.Tensor, xyz: tf.Tensor, queries: tf.Tensor) -> tf.Tensor:
        scanned, order = scan_order(xyz)
        arguments.same_leading("values", values, "xyz", scanned, 2)
        return ops.interpolate(
            ops.group(values, order.indices), scanned, queries, lengths=order.lengths
        )

    def compute_output_spec(
        self, values: keras.KerasTensor, xyz: keras.KerasTensor, queries: keras.KerasTensor
    ) -> keras.KerasTensor:
        return keras.KerasTensor((*queries.shape[:2], values.shape[-1]), values.dtype)


@register
class TopKPooling(_ValuesLayer):
    """`layer(values, lengths=None)` is `ops.top_k_pool`: `[B, N, C]` to `[B, k, C]`."""

    def __init__(self, k: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = arguments.positive_int("k", k)

    def call(self, values: tf.Tensor, lengths: tf.Tensor | None = None) -> tf.Tensor:
        return ops.top_k_pool(values, self.k, lengths=lengths)

    def compute_output_spec(
        self, values: keras.KerasTensor, lengths: keras.KerasTensor | None = None
    ) -> keras.KerasTensor:
        return keras.KerasTensor((values.shape[0], self.k, values.shape[-1]), values.dtype)
