"""The orientation-encoding convolution."""

from functools import partial
from typing import Any

import tensorflow as tf

from tfpoint.layers.base import register
from tfpoint.layers.neighborhood import NeighborhoodLayer, add_kernel, project
from tfpoint.layers.searches import OctantSearch
from tfpoint.layers.units import BatchNormReLU, DenseUnit
from tfpoint.ops import arguments, fused
from tfpoint.ops.neighbors import OCTANTS


def per_octant(num_neighbors: int) -> int:
    if arguments.positive_int("num_neighbors", num_neighbors) % OCTANTS:
        raise ValueError(f"num_neighbors must be a multiple of 8; received {num_neighbors}.")
    return int(num_neighbors) // OCTANTS


@register
class OEConv(NeighborhoodLayer):
    """OEConv: `layer(xyz [B, N, 3], features [B, N, C], neighbors=None)` gives `[B, N, filters]`.

    One unit maps the neighbours in each octant, as offsets and features, to `filters` channels. A
    second maps the eight octants to one row. A third, of the point's own features, is added.
    Without `features`, the coordinates are the features.

    Args:
        filters: the output's channels.
        radius: of the ball that is split into octants, in the units of `xyz`.
        num_neighbors: in the whole ball; a multiple of 8.
        assume_finite: skip the passes that zero the rows of points that are not finite.

    `neighbors`, from an `OctantSearch`, lets several layers share a search. It then decides the
    radius and the number of neighbours.
    """

    def __init__(
        self,
        filters: int,
        radius: float = 0.2,
        num_neighbors: int = 16,
        *,
        assume_finite: bool = False,
        **kwargs: Any,
    ) -> None:
        search = OctantSearch(radius, per_octant(num_neighbors), name="search")
        super().__init__(filters, search, assume_finite, **kwargs)
        self.radius, self.num_neighbors = search.radius, int(num_neighbors)
        self.along_norm = BatchNormReLU(dtype=self.dtype_policy, name="along_norm")
        self.across_norm = BatchNormReLU(dtype=self.dtype_policy, name="across_norm")
        self.pointwise = DenseUnit(filters, dtype=self.dtype_policy, name="pointwise")

    def add_weights(self, slots: int, channels: int) -> None:
        self.along_kernel = add_kernel(self, "along_kernel", slots, 3 + channels, self.filters)
        self.across_kernel = add_kernel(self, "across_kernel", OCTANTS, self.filters, self.filters)
        self.along_norm.build((None, self.filters))
        self.across_norm.build((None, self.filters))
        self.pointwise.build((None, channels))

    def convolve(
        self, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        rows = fused.octant_rows(*project(xyz, features, xyz, self.along_kernel), indices)
        rows, scale, shift = self.along_norm.measure(rows, training)
        across = partial(fused.octant_dense, rows, scale, shift)
        own = self.pointwise(features, training=training)
        return self.across_norm.after(across, self.across_kernel, training, addend=own)
