"""The orientation-encoding convolution."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.layers.searches import OctantSearch
from tfpoint.layers.units import BatchNormReLU, DenseUnit
from tfpoint.ops import arguments, coordinates, fused
from tfpoint.ops.neighbors import OCTANTS


def per_octant(num_neighbors: int) -> int:
    if arguments.positive_int("num_neighbors", num_neighbors) % OCTANTS:
        raise ValueError(f"num_neighbors must be a multiple of 8; received {num_neighbors}.")
    return int(num_neighbors) // OCTANTS


@register
class OEConv(PointLayer):
    """OEConv: `layer(xyz [B, N, 3], features [B, N, C], neighbors=None)` gives `[B, N, filters]`.

    One unit maps the neighbours in each octant, as offsets and features, to `filters` channels. A
    second maps the eight octants to one row. A third, of the point's own features, is added.
    Without `features`, the coordinates are the features.

    Args:
        filters: the output's channels.
        radius: of the ball that is split into octants, in the units of `xyz`.
        num_neighbors: in the whole ball; a multiple of 8.

    `neighbors`, from an `OctantSearch`, lets several layers share a search. It then decides the
    radius and the number of neighbours.
    """

    def __init__(
        self, filters: int, radius: float = 0.2, num_neighbors: int = 16, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters = arguments.positive_int("filters", filters)
        self.search = OctantSearch(radius, per_octant(num_neighbors), name="search")
        self.radius, self.num_neighbors = self.search.radius, int(num_neighbors)
        self.along_norm = BatchNormReLU(dtype=self.dtype_policy, name="along_norm")
        self.across_norm = BatchNormReLU(dtype=self.dtype_policy, name="across_norm")
        self.pointwise = DenseUnit(filters, dtype=self.dtype_policy, name="pointwise")

    def build(
        self, xyz_shape: Shape, features_shape: Shape | None = None, neighbors_shape: Any = None
    ) -> None:
        self.search.build(xyz_shape)
        features_shape = features_shape or xyz_shape
        arguments.check_layout("features", features_shape)
        slots = neighbors_shape[0][-1] if neighbors_shape else self.search.per_octant
        self.along_kernel = self._add_kernel("along_kernel", slots, 3 + (features_shape[-1] or 0))
        self.across_kernel = self._add_kernel("across_kernel", OCTANTS, self.filters)
        self.along_norm.build((None, self.filters))
        self.across_norm.build((None, self.filters))
        self.pointwise.build(features_shape)

    def _add_kernel(self, name: str, groups: int, channels: int) -> keras.Variable:
        # Glorot's rule for the matrix [groups * channels, filters] that this kernel stands for.
        limit = math.sqrt(6 / (groups * channels + self.filters))
        return self.add_weight(
            shape=(groups, channels, self.filters),
            initializer=keras.initializers.RandomUniform(-limit, limit),
            autocast=False,
            name=name,
        )

    def call(
        self,
        xyz: tf.Tensor,
        features: tf.Tensor | None = None,
        neighbors: ops.Neighbors | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        xyz = arguments.coordinates("xyz", xyz)
        features = xyz if features is None else arguments.features("features", features)
        arguments.same_leading("features", features, "xyz", xyz, 2)
        indices = (self.search(xyz) if neighbors is None else neighbors)[0]
        expected = [None, None, OCTANTS, self.along_kernel.shape[0]]
        if not indices.shape.is_compatible_with(expected):
            raise ValueError(
                f"neighbors must come from an OctantSearch with per_octant={expected[-1]}; "
                f"received indices of shape {indices.shape}."
            )
        rows, scale, shift = self.along_norm.measure(self._along(xyz, features, indices), training)
        across = fused.octant_dense(
            rows, scale, shift, tf.cast(self.across_kernel, self.compute_dtype)
        )
        return self.across_norm(
            across, self.pointwise(features, training=training), training=training
        )

    def _along(self, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor) -> Any:
        """The first linear map. Each point is projected once, and the projections are gathered.

        Offsets are then differences of projections, so this step is never in 16 bits, and it starts
        from coordinates near zero.
        """
        kernel = tf.convert_to_tensor(self.along_kernel)
        local = tf.cast(xyz - coordinates.local_origin(xyz), kernel.dtype)
        inputs = tf.concat([local, tf.cast(features, kernel.dtype)], axis=-1)
        table = fused.dense(inputs, tf.transpose(kernel, [1, 0, 2]))
        centers = fused.dense(local, tf.reduce_sum(kernel[:, :3], axis=0))
        return fused.octant_rows(table, centers, indices)

    def compute_output_shape(self, xyz_shape: Shape) -> Shape:
        return (*xyz_shape[:2], self.filters)
