"""PointSIFT's orientation-encoding unit (Jiang et al., 2018), which OEConv is measured against."""

from typing import Any

import tensorflow as tf

from tfpoint.layers.base import register
from tfpoint.layers.neighborhood import NeighborhoodLayer, add_kernel, project
from tfpoint.layers.searches import OctantSearch
from tfpoint.layers.units import BatchNormReLU, DenseUnit
from tfpoint.ops import fused


@register
class PointSIFTUnit(NeighborhoodLayer):
    """`layer(xyz [B, N, 3], features [B, N, C], neighbors=None)` gives `[B, N, filters]`.

    It takes the nearest point in each octant, as offset and features. Three units merge those in
    pairs: along z, then y, then x. The arguments are as for `OEConv`; a shared search is
    `OctantSearch(radius, per_octant=1, select="nearest")`.
    """

    def __init__(
        self, filters: int, radius: float = 0.2, *, assume_finite: bool = False, **kwargs: Any
    ) -> None:
        search = OctantSearch(radius, 1, "nearest", name="search")
        super().__init__(filters, search, assume_finite, **kwargs)
        self.radius = search.radius
        self.z_norm = BatchNormReLU(dtype=self.dtype_policy, name="z_norm")
        self.y_unit = DenseUnit(filters, dtype=self.dtype_policy, name="y_unit")
        self.x_unit = DenseUnit(filters, dtype=self.dtype_policy, name="x_unit")

    def add_weights(self, slots: int, channels: int) -> None:
        if slots != 1:
            raise ValueError(f"neighbors must have one point an octant; received {slots}.")
        self.z_kernel = add_kernel(self, "z_kernel", 2, 3 + channels, self.filters)
        self.z_norm.build((None, self.filters))
        self.y_unit.build((None, 2 * self.filters))
        self.x_unit.build((None, 2 * self.filters))

    def convolve(
        self, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        leading = tf.unstack(tf.shape(xyz)[:2])
        pairs = tf.reshape(indices, [*leading, 4, 2])
        x = fused.summed_rows(*project(xyz, features, xyz, self.z_kernel), pairs)
        x = self.z_norm(x, training=training)
        x = self.y_unit(tf.reshape(x, [*leading, 2, 2 * self.filters]), training=training)
        return self.x_unit(tf.reshape(x, [*leading, 2 * self.filters]), training=training)
