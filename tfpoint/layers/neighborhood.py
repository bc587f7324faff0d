"""What the convolutions share: their arguments, their search and their first linear map."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, Shape
from tfpoint.ops import arguments, coordinates, fused


class NeighborhoodLayer(PointLayer):
    """`layer(xyz [B, N, 3], features [B, N, C], neighbors=None)` gives `[B, N, filters]`.

    Without `features`, the coordinates are the features. `neighbors`, from a search layer, lets
    several layers share a search, and then decides its size. With `at=` indices `[B, S]`, only
    those points' rows are returned.

    A point that is not finite is nobody's neighbour, and its row is zero. `assume_finite` saves the
    passes that see to that, for clouds such as `Canonicalization` gives.
    """

    def __init__(
        self, filters: int, search: PointLayer, assume_finite: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters = arguments.positive_int("filters", filters)
        self.search, self.assume_finite = search, assume_finite

    def build(
        self, xyz_shape: Shape, features_shape: Shape | None = None, neighbors_shape: Any = None
    ) -> None:
        self.search.build(xyz_shape)
        features_shape = features_shape or xyz_shape
        arguments.check_layout("features", features_shape)
        own = self.search.compute_output_spec(keras.KerasTensor(xyz_shape)).indices.shape
        self._slots = (*own[2:-1], (neighbors_shape[0] if neighbors_shape else own)[-1])
        self.add_weights(self._slots[-1], features_shape[-1] or 0)

    def add_weights(self, slots: int, channels: int) -> None:
        raise NotImplementedError

    def convolve(
        self, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        """`xyz` is near zero and in the weights' dtype, and `indices` is `[B, N, ..., slots]`."""
        raise NotImplementedError

    def convolve_at(
        self, at: tf.Tensor, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        return ops.group(self.convolve(xyz, features, indices, training), at)

    def call(
        self,
        xyz: tf.Tensor,
        features: tf.Tensor | None = None,
        neighbors: ops.Neighbors | None = None,
        training: bool = False,
        at: tf.Tensor | None = None,
    ) -> tf.Tensor:
        xyz = arguments.coordinates("xyz", xyz)
        features = xyz if features is None else arguments.features("features", features)
        arguments.same_leading("features", features, "xyz", xyz, 2)
        indices = (self.search(xyz) if neighbors is None else neighbors)[0]
        if not indices.shape.is_compatible_with([None, None, *self._slots]):
            raise ValueError(
                f"neighbors must come from {type(self.search).__name__}, with indices of shape "
                f"[B, N, {', '.join(map(str, self._slots))}]; received {indices.shape}."
            )
        local = near_zero(xyz, self.variable_dtype)
        if not self.assume_finite:
            local, features = unpadded(local, xyz), unpadded(features, xyz)
        if at is None:
            y = self.convolve(local, features, indices, training)
            return y if self.assume_finite else unpadded(y, xyz)
        at = arguments.integers("at", at)
        if at.shape.rank != 2:
            raise ValueError(f"at must have shape [B, S]; received {at.shape}.")
        arguments.same_leading("at", at, "xyz", xyz, 1)
        y = self.convolve_at(at, local, features, indices, training)
        if self.assume_finite:
            return y
        # An index out of range that raised no error gathers NaN here, so its row stays NaN.
        real = ops.group(tf.cast(coordinates.real_points(xyz), tf.float32)[..., None], at)
        return tf.where(real == 0, tf.zeros([], y.dtype), y)

    def compute_output_shape(self, xyz_shape: Shape, at_shape: Shape | None = None) -> Shape:
        return (*(at_shape or xyz_shape)[:2], self.filters)


def near_zero(xyz: tf.Tensor, dtype: str) -> tf.Tensor:
    return tf.cast(xyz - coordinates.local_origin(xyz), dtype)


def unpadded(rows: tf.Tensor, xyz: tf.Tensor) -> tf.Tensor:
    """Zeroes the rows of the points that are not finite."""
    return tf.where(coordinates.real_points(xyz)[..., None], rows, tf.zeros([], rows.dtype))


def add_kernel(
    layer: PointLayer, name: str, *shape: int, initializer: Any = None, alike: bool = False
) -> keras.Variable:
    """Adds weights, by default after Glorot for the matrix that they stand for.

    With `alike`, they start equal along their first axis.
    """
    limit = math.sqrt(6 / (math.prod(shape[:-1]) + shape[-1]))
    draw = keras.initializers.get(initializer or keras.initializers.RandomUniform(-limit, limit))

    def start(shape: Shape, dtype: str) -> tf.Tensor:
        return tf.broadcast_to(draw(shape[1:] if alike else shape, dtype), shape)

    return layer.add_weight(shape=shape, initializer=start, autocast=False, name=name)


def project(
    xyz: tf.Tensor, features: tf.Tensor, centers: tf.Tensor, kernel: keras.Variable
) -> tuple[tf.Tensor, tf.Tensor]:
    """A linear map of neighbours' offsets and features, as a table to gather from and its centres.

    Each point is projected once. Offsets are then differences of projections, so this step is never
    in 16 bits, and it needs coordinates near zero. A `kernel [slots, 3 + C, filters]` gives a table
    `[B, N, slots, filters]`, for a sum over the slots; a matrix gives `[B, N, filters]`.
    """
    by_input = tf.convert_to_tensor(kernel)
    slots = [by_input]
    if len(kernel.shape) == 3:
        slots = tf.unstack(by_input)
        by_input = tf.stack(slots, axis=1)
    of_offsets = tf.add_n([slot[:3] for slot in slots])
    inputs = tf.concat([xyz, tf.cast(features, xyz.dtype)], axis=-1)
    return fused.dense(inputs, by_input), fused.dense(centers, of_offsets)
