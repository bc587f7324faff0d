"""PointNet++'s way up: features go from few points, or from a whole cloud, to many."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.layers.neighborhood import add_kernel, unpadded
from tfpoint.layers.transfer import Interpolation
from tfpoint.layers.units import BatchNormReLU, Units
from tfpoint.ops import arguments, fused


@register
class FeaturePropagation(PointLayer):
    """Carries `values` to finer points, joins those points' `skip [B, Q, D]`, and applies units.

    `layer(values [B, N, C], xyz [B, N, 3], queries [B, Q, 3], skip=None)` interpolates, and
    `layer(values [B, C], skip=skip)` hands every point its cloud's row. Both give
    `[B, Q, widths[-1]]`.
    """

    def __init__(self, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = arguments.positive_ints("widths", widths)
        self.interpolation = Interpolation(name="interpolation")
        self.norm = BatchNormReLU(dtype=self.dtype_policy, name="norm")
        self.units = Units(self.widths[1:], dtype=self.dtype_policy, name="units")

    def build(
        self,
        values_shape: Shape,
        xyz_shape: Shape | None = None,
        queries_shape: Shape | None = None,
        skip_shape: Shape | None = None,
    ) -> None:
        places = [xyz_shape is not None, queries_shape is not None]
        if not (all(places) if len(values_shape) == 3 else skip_shape and not any(places)):
            raise ValueError(
                "Give values [B, N, C] with xyz and queries, or values [B, C] with skip alone; "
                f"received values {values_shape}, xyz {xyz_shape}, queries {queries_shape}."
            )
        inputs = (values_shape[-1] or 0) + ((skip_shape[-1] or 0) if skip_shape else 0)
        self.kernel = add_kernel(self, "kernel", inputs, self.widths[0])
        self.interpolation.build((None, None, self.widths[0]))
        self.norm.build((None, self.widths[0]))
        self.units.build((None, self.widths[0]))

    def call(
        self,
        values: tf.Tensor,
        xyz: tf.Tensor | None = None,
        queries: tf.Tensor | None = None,
        skip: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        channels = values.shape[-1]

        # The first linear map commutes with the carrying, and costs less on the few points.
        def linear(kernel: tf.Tensor) -> tf.Tensor:
            x = fused.dense(tf.cast(values, kernel.dtype), kernel[:channels])
            x = x[:, None] if xyz is None else self.interpolation(x, xyz, queries)
            if skip is None:
                return x
            own = skip if queries is None else unpadded(skip, queries)
            return x + fused.dense(tf.cast(own, kernel.dtype), kernel[channels:])

        return self.units(self.norm.after(linear, self.kernel, training), training=training)

    def compute_output_shape(
        self, queries_shape: Shape | None = None, skip_shape: Shape | None = None
    ) -> Shape:
        return (*(queries_shape or skip_shape or ())[:2], self.widths[-1])
