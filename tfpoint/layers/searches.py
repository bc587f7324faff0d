"""Sampling and searches as layers.

The ops scan and break ties in index order. These layers hand them each distinct point once, in the
order of a hash of its coordinates, and translate the indices back.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.ops import arguments, coordinates
from tfpoint.ops.neighbors import OCTANTS, SELECTIONS
from tfpoint.ops.ordering import Order, hash_order


def scan_order(xyz: tf.Tensor) -> tuple[tf.Tensor, Order]:
    """Returns the points in the order in which layers scan them, and that order."""
    xyz = arguments.coordinates("xyz", xyz)
    [local] = coordinates.to_float32(xyz, None)
    order = hash_order(local, "shuffled")
    return ops.group(xyz, order.indices), order


def _take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, indices, batch_dims=1)


def _around_own_points(found: ops.Neighbors, order: Order) -> ops.Neighbors:
    """Translates a search of a cloud against itself. Of coinciding points, each finds itself."""
    own = tf.range(tf.shape(order.indices)[1])[(..., *[None] * (found.indices.shape.rank - 2))]
    indices = tf.where(found.squared_distances == 0, own, _take(order.indices, found.indices))
    return found._replace(indices=indices)


def _query(
    search: Callable[..., ops.Neighbors], xyz: tf.Tensor, queries: tf.Tensor | None, **settings: Any
) -> ops.Neighbors:
    scanned, order = scan_order(xyz)
    found = search(scanned, xyz if queries is None else queries, lengths=order.lengths, **settings)
    if queries is None:
        return _around_own_points(found, order)
    return found._replace(
        indices=tf.where(
            coordinates.first_of(found.counts, 1), _take(order.indices, found.indices), 0
        )
    )


def _neighbors_spec(*shape: int | None) -> ops.Neighbors:
    return ops.Neighbors(
        keras.KerasTensor(shape, "int32"),
        keras.KerasTensor(shape[:-1], "int32"),
        keras.KerasTensor(shape, "float32"),
    )


class _CloudLayer(PointLayer):
    def build(self, xyz_shape: Shape) -> None:
        arguments.check_layout("xyz", xyz_shape, 3)


class _QueryLayer(_CloudLayer):
    def __init__(self, k: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = arguments.positive_int("k", k)

    def compute_output_spec(
        self, xyz: keras.KerasTensor, queries: keras.KerasTensor | None = None
    ) -> ops.Neighbors:
        return _neighbors_spec(*(xyz if queries is None else queries).shape[:2], self.k)


@register
class NearestNeighbors(_QueryLayer):
    """`layer(xyz, queries=None)` gives the `Neighbors [B, Q, k]` of `ops.knn`."""

    def __init__(self, k: int = 16, **kwargs: Any) -> None:
        super().__init__(k, **kwargs)

    def call(self, xyz: tf.Tensor, queries: tf.Tensor | None = None) -> ops.Neighbors:
        return _query(ops.knn, xyz, queries, k=self.k)


@register
class BallQuery(_QueryLayer):
    """`layer(xyz, queries=None)` gives the `Neighbors [B, Q, k]` of `ops.ball_query`."""

    def __init__(self, radius: float, k: int, **kwargs: Any) -> None:
        super().__init__(k, **kwargs)
        self.radius = arguments.positive_float("radius", radius)

    def call(self, xyz: tf.Tensor, queries: tf.Tensor | None = None) -> ops.Neighbors:
        return _query(ops.ball_query, xyz, queries, radius=self.radius, k=self.k)


@register
class OctantSearch(_CloudLayer):
    """`layer(xyz)` gives the `Neighbors [B, N, 8, per_octant]` of `ops.octant_search`."""

    def __init__(
        self, radius: float = 0.2, per_octant: int = 2, select: str = "first", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.radius = arguments.positive_float("radius", radius)
        self.per_octant = arguments.positive_int("per_octant", per_octant)
        self.select = arguments.one_of("select", select, SELECTIONS)

    def call(self, xyz: tf.Tensor) -> ops.Neighbors:
        scanned, order = scan_order(xyz)
        found = ops.octant_search(
            scanned,
            radius=self.radius,
            per_octant=self.per_octant,
            select=self.select,
            lengths=order.lengths,
        )
        # A point that is not finite has no place in the order, and finds nothing.
        real = coordinates.real_points(tf.cast(xyz, scanned.dtype))[:, :, None]
        indices, counts, squared = (_take(field, order.positions) for field in found)
        found = ops.Neighbors(
            indices, tf.where(real, counts, 0), tf.where(real[..., None], squared, 0.0)
        )
        return _around_own_points(found, order)

    def compute_output_spec(self, xyz: keras.KerasTensor) -> ops.Neighbors:
        return _neighbors_spec(*xyz.shape[:2], OCTANTS, self.per_octant)


@register
class FarthestPointSampling(_CloudLayer):
    """`layer(xyz)` gives the int32 indices `[B, S]` of `ops.farthest_point_sample`.

    Args:
        num_samples: S.
        stride: instead, S is N divided by this, rounded up, whatever N is. A cloud with repeated
            points gets the samples that its distinct points would, and then those over again.
    """

    def __init__(
        self, num_samples: int | None = None, *, stride: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if (num_samples is None) == (stride is None):
            raise ValueError(
                f"Give either num_samples or stride; received {num_samples=}, {stride=}."
            )
        self.num_samples = (
            None if num_samples is None else arguments.positive_int("num_samples", num_samples)
        )
        self.stride = None if stride is None else arguments.positive_int("stride", stride)

    def call(self, xyz: tf.Tensor) -> tf.Tensor:
        scanned, order = scan_order(xyz)
        count = self._count(scanned.shape[1] or tf.shape(scanned)[1])
        chosen = ops.farthest_point_sample(scanned, count, lengths=order.lengths)
        if self.stride is not None:
            own_counts = tf.maximum(self._count(tf.cast(order.lengths, tf.int64)), 1)
            chosen = _take(chosen, tf.range(count, dtype=tf.int64) % own_counts[:, None])
        return _take(order.indices, chosen)

    def compute_output_spec(self, xyz: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((xyz.shape[0], self._count(xyz.shape[1])), "int32")

    def _count(self, size: Any) -> Any:
        if self.stride is None or size is None:
            return self.num_samples
        return (size + self.stride - 1) // self.stride
