"""The polynomial-based separable convolution."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, register
from tfpoint.layers.neighborhood import NeighborhoodLayer, add_kernel
from tfpoint.layers.searches import NearestNeighbors
from tfpoint.layers.units import BatchNormReLU
from tfpoint.ops import arguments, edges, fused

ACTIVATIONS = ("relu", "linear", "sigmoid", "tanh", "leaky_relu", "exponential", "unit")
# In a cloud that fills the unit sphere, offsets are so small that their powers would not matter.
PROJECTION_GAIN = 8


class OffsetPowers(PointLayer):
    """Equations 1 and 2: the powers of a linear transform of each neighbour's offset."""

    def __init__(
        self, projections: int | None, degree: int, activation: str, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.degree = arguments.positive_int("degree", degree)
        self.activation = arguments.one_of("activation", activation, ACTIVATIONS)
        self.projections = (
            None if projections is None else arguments.positive_int("projections", projections)
        )
        self.terms = (self.degree, self.projections or 3)

    def build(self) -> None:
        if self.projections is None:
            return
        start = keras.initializers.VarianceScaling(PROJECTION_GAIN**2, "fan_avg", "uniform")
        self.kernel = add_kernel(self, "kernel", 3, self.projections, initializer=start)
        if self.activation == "unit":
            self.norm = BatchNormReLU(dtype=self.variable_dtype, name="norm")
            self.norm.build((None, self.projections))
        else:
            self.bias = add_kernel(self, "bias", self.projections, initializer="zeros")

    def of(self, offsets: edges.Edges, training: bool) -> edges.Powers:
        if self.projections is None:
            return edges.powers(offsets.tensor(), self.degree)
        kernel = tf.convert_to_tensor(self.kernel)
        if self.activation == "unit":
            normalized = self.norm.of_edges(offsets.mapped(kernel), training)
            return edges.relu_powers(normalized, self.degree)
        if self.activation == "relu" and offsets.fuses():
            table, centers, indices = offsets.mapped(kernel)
            return edges.relu_powers(edges.Edges(table, centers - self.bias, indices), self.degree)
        # Layers that share a search have the same offsets, which a graph then gathers once.
        activation = keras.activations.get(self.activation)
        transformed = fused.dense(
            offsets.tensor(), kernel, then=lambda y: activation(tf.nn.bias_add(y, self.bias))
        )
        return edges.powers(transformed, self.degree)


@register
class PSConv(NeighborhoodLayer):
    """PSConv: `layer(xyz [B, N, 3], features [B, N, C], neighbors=None)` gives `[B, N, filters]`.

    Each of a point's nearest neighbours is weighted by a learnt polynomial of its offset. Without
    `features`, the coordinates are the features. The weights start as suits a cloud that fills the
    unit sphere.

    Args:
        filters: the output's channels.
        k: the neighbours, the point itself first.
        separable: the paper's Equation 7. If not, Equation 5, with 30 times the weights and time.
        projections: L, the outputs of the offsets' linear transform. With `None` there is neither
            transform nor activation.
        degree: M, the highest power.
        activation: after the transform; one of `ACTIVATIONS`. `"unit"` is batch norm and ReLU.
        assume_finite: skip the passes that zero the rows of points that are not finite.

    `neighbors`, from `NearestNeighbors`, lets several layers share a search. It then decides k.
    With `at=` indices `[B, S]`, it returns those points' rows, and at inference computes no others.
    """

    def __init__(
        self,
        filters: int,
        k: int = 16,
        separable: bool = True,
        *,
        projections: int | None = 10,
        degree: int = 3,
        activation: str = "relu",
        assume_finite: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, NearestNeighbors(k, name="search"), assume_finite, **kwargs)
        self.powers = OffsetPowers(
            projections, degree, activation, dtype=self.dtype_policy, name="powers"
        )
        self.k, self.separable = self.search.k, arguments.flag("separable", separable)
        self.projections, self.degree = self.powers.projections, self.powers.degree
        self.activation = activation
        if separable:
            # The polynomial starts near 1, so that the layer starts near a plain mean.
            self.polynomial_norm = BatchNormReLU(
                start=(0.2, 1.0), dtype=self.dtype_policy, name="polynomial_norm"
            )
        self.norm = BatchNormReLU(dtype=self.dtype_policy, name="norm")

    def add_weights(self, slots: int, channels: int) -> None:
        self.powers.build()
        if self.separable:
            self.polynomial = add_kernel(self, "polynomial", *self.powers.terms, channels)
            self.polynomial_norm.build((None, channels))
        terms = () if self.separable else self.powers.terms
        shape = (slots, *terms, channels, self.filters)
        self.kernel = add_kernel(self, "kernel", *shape, alike=True)
        self.norm.build((None, self.filters))

    def convolve(
        self, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        return self._merge(edges.Edges(xyz, xyz, indices), features, training)

    def convolve_at(
        self, at: tf.Tensor, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        if training:  # The batch statistics are those of all points.
            return super().convolve_at(at, xyz, features, indices, training)
        offsets = edges.Edges(xyz, ops.group(xyz, at), ops.group(indices, at))
        return self._merge(offsets, features, training)

    def _merge(self, offsets: edges.Edges, features: tf.Tensor, training: bool) -> tf.Tensor:
        powers, indices = self.powers.of(offsets, training), offsets.indices
        if self.separable:
            matrix, bias = self.polynomial_norm.of_linear_map(
                powers, self.polynomial, indices, training
            )
            linear = partial(edges.modulated_dense, powers, matrix, bias, features, indices)
        else:
            linear = partial(edges.bilinear, powers, features, indices)
        return self.norm.after(linear, self.kernel, training)
