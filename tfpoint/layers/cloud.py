"""The first layers of the models."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.ops import arguments, coordinates, placement
from tfpoint.ops.ordering import hash_order

# This many radii from the origin, float32 rounds coordinates to a thousandth of the radius.
FARTHEST_OFFSET = 2.0**14


class CanonicalCloud(NamedTuple):
    """A cloud that no longer shows how its points were stored.

    Attributes:
        xyz: float32 `[B, N, 3]`. Each distinct, finite point once; then over again.
        features: float32 `[B, N, 3 + C]`: `xyz` and the extra channels.
        lengths: int32 `[B]`, how many points are distinct.
        positions: int32 `[B, N]`, the row that stands for each input point.
    """

    xyz: tf.Tensor
    features: tf.Tensor
    lengths: tf.Tensor
    positions: tf.Tensor


@register
class Canonicalization(PointLayer):
    """`layer(points [B, N, 3 + C])` gives a `CanonicalCloud`.

    Args:
        normalize: also centre each cloud on its mean and scale it to the unit sphere.
    """

    def __init__(self, normalize: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normalize = normalize

    def build(self, points_shape: Shape) -> None:
        if len(points_shape) != 3 or (points_shape[-1] or 0) < 3:
            raise ValueError(
                f"points must have shape [B, N, 3 + C]; received {list(points_shape)}."
            )

    def call(self, points: tf.Tensor) -> CanonicalCloud:
        arguments.refuse_rounded("points", points.dtype)
        points = tf.cast(points, tf.float32)
        order = hash_order(points, "adjacent")
        points = ops.group(points, order.indices)
        xyz = _refuse(points[..., :3], order.lengths == 0, "A cloud has no finite point.")
        if self.normalize:
            distinct = coordinates.first_of(order.lengths, tf.shape(xyz)[1])
            xyz, mean, radius = coordinates.to_unit_sphere(xyz, distinct)
            offset = tf.reduce_max(tf.abs(mean), axis=-1)
            xyz = _refuse(
                xyz,
                offset > FARTHEST_OFFSET * tf.where(radius > 0, radius, 1),
                "A cloud is too far from the origin to keep its shape in float32. Pass the clouds "
                "through tfpoint.data.from_clouds, which centres them in float64.",
            )
        features = tf.concat([xyz, points[..., 3:]], axis=-1)
        return CanonicalCloud(xyz, features, tf.maximum(order.lengths, 1), order.positions)

    def compute_output_spec(self, points: keras.KerasTensor) -> CanonicalCloud:
        batch, size, _ = points.shape
        return CanonicalCloud(
            keras.KerasTensor((batch, size, 3), "float32"),
            keras.KerasTensor(points.shape, "float32"),
            keras.KerasTensor((batch,), "int32"),
            keras.KerasTensor((batch, size), "int32"),
        )


@register
class CategoryEncoding(PointLayer):
    """`layer(category [B])` gives one-hot rows, and refuses a category that there is not."""

    def __init__(self, num_categories: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_categories = arguments.positive_int("num_categories", num_categories)

    def call(self, category: tf.Tensor) -> tf.Tensor:
        one_hot = tf.one_hot(tf.cast(category, tf.int64), self.num_categories)
        message = f"category must be from 0 to {self.num_categories - 1}."
        one_hot = _refuse(one_hot[:, None], tf.reduce_sum(one_hot, axis=-1) == 0, message)
        return tf.cast(one_hot[:, 0], self.compute_dtype)

    def compute_output_shape(self, category_shape: Shape) -> Shape:
        return (category_shape[0], self.num_categories)


def _refuse(rows: tf.Tensor, unusable: tf.Tensor, message: str) -> tf.Tensor:
    """Raises if any cloud is `unusable [B]`. XLA cannot, so there its answer becomes NaN."""
    if placement.in_xla():
        return tf.where(unusable[:, None, None], float("nan"), rows)
    if not tf.executing_eagerly():
        tf.Assert(~tf.reduce_any(unusable), [message])
    elif tf.reduce_any(unusable):
        raise ValueError(message)
    return rows
