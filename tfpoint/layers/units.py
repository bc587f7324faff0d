"""The papers' building block: a linear map, batch normalisation, ReLU."""

from typing import Any

import tensorflow as tf

from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.ops import arguments, fused

CLOUDS_PER_MOMENTUM = 32


@register
class BatchNormReLU(PointLayer):
    """Batch normalisation over the last axis, then ReLU: `layer(x, addend=None)`.

    The moving statistics are right after a short training too. The first batch replaces their
    starting values, and they forget by the cloud rather than by the step, so a small batch counts
    for little. A lone cloud is normalised by them, as at inference, since its own statistics would
    hide what sets it apart. A lone row has no variance, and leaves them alone.

    Args:
        momentum: the share of the moving statistics that is left after 32 clouds.
        epsilon: added to the variance.
    """

    def __init__(self, momentum: float = 0.7, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = arguments.positive_float("momentum", momentum)
        if self.momentum >= 1:
            raise ValueError(f"momentum must be below 1; received {momentum}.")
        self.epsilon = arguments.positive_float("epsilon", epsilon)

    def build(self, x_shape: Shape) -> None:
        def add(name: str, initializer: str, **kwargs: Any) -> Any:
            return self.add_weight(
                shape=x_shape[-1:], initializer=initializer, name=name, autocast=False, **kwargs
            )

        self.gamma, self.beta = add("gamma", "ones"), add("beta", "zeros")
        self.moving_mean = add("moving_mean", "zeros", trainable=False, aggregation="mean")
        self.moving_variance = add("moving_variance", "ones", trainable=False, aggregation="mean")

    def call(
        self, x: tf.Tensor, addend: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        x, scale, shift = self.measure(tf.cast(x, self.compute_dtype), training)
        return fused.scale_shift_relu(x, scale, shift, addend)

    def measure(self, x: fused.Rows, training: bool) -> tuple[fused.Rows, tf.Tensor, tf.Tensor]:
        """Returns the `x` to go on with, and the scale and shift that normalise it."""
        mean, variance = tf.identity(self.moving_mean), tf.identity(self.moving_variance)
        if training and self.trainable:
            shape = (
                tf.shape(x.indices)[:-1] if isinstance(x, fused.OctantRows) else tf.shape(x)[:-1]
            )
            x, batch_mean, batch_variance = fused.moments(x)
            untouched = tf.reduce_all((mean == 0) & (variance == 1))
            kept = self.momentum ** (tf.cast(shape[0], mean.dtype) / CLOUDS_PER_MOMENTUM)
            rate = tf.where(untouched, tf.ones_like(kept), 1 - kept)
            rate *= tf.cast(tf.reduce_prod(shape) > 1, rate.dtype)

            def follow(moving: Any, old: tf.Tensor, of_batch: tf.Tensor) -> tf.Tensor:
                new = old + rate * (tf.stop_gradient(of_batch) - old)
                moving.assign(new)
                return tf.where(shape[0] > 1, of_batch, new)

            mean = follow(self.moving_mean, mean, batch_mean)
            variance = follow(self.moving_variance, variance, batch_variance)
        scale = tf.math.rsqrt(variance + self.epsilon) * self.gamma
        return x, scale, self.beta - mean * scale

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape


@register
class DenseUnit(PointLayer):
    """A linear map of the last axis to `units` channels, batch normalisation and ReLU."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = arguments.positive_int("units", units)
        self.norm = BatchNormReLU(dtype=self.dtype_policy, name="norm")

    def build(self, x_shape: Shape) -> None:
        self.kernel = self.add_weight(
            shape=(x_shape[-1], self.units), initializer="glorot_uniform", name="kernel"
        )
        self.norm.build(self.compute_output_shape(x_shape))

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        kernel = tf.cast(self.kernel, self.compute_dtype)
        return self.norm(fused.dense(tf.cast(x, self.compute_dtype), kernel), training=training)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:-1], self.units)
