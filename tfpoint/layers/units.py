"""The papers' building block: a linear map, batch normalisation, ReLU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.ops import arguments, backends, edges, fused, native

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
        start: the first values of the learnt scale and offset.
    """

    def __init__(
        self,
        momentum: float = 0.7,
        epsilon: float = 1e-5,
        start: tuple[float, float] = (1.0, 0.0),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum = arguments.positive_float("momentum", momentum)
        if self.momentum >= 1:
            raise ValueError(f"momentum must be below 1; received {momentum}.")
        self.epsilon = arguments.positive_float("epsilon", epsilon)
        self.start = start

    def build(self, x_shape: Shape) -> None:
        def add(name: str, initializer: Any, **kwargs: Any) -> Any:
            return self.add_weight(
                shape=x_shape[-1:], initializer=initializer, name=name, autocast=False, **kwargs
            )

        self.gamma = add("gamma", keras.initializers.Constant(self.start[0]))
        self.beta = add("beta", keras.initializers.Constant(self.start[1]))
        self.moving_mean = add("moving_mean", "zeros", trainable=False, aggregation="mean")
        self.moving_variance = add("moving_variance", "ones", trainable=False, aggregation="mean")

    def call(
        self, x: tf.Tensor, addend: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        # Under mixed precision, the native kernels' float32 beats the stock ops' 16 bits.
        widens = backends.cpu_only_implementation(tf.as_dtype(self.variable_dtype)) is native
        dtype = self.variable_dtype if widens else self.compute_dtype
        x, scale, shift = self.measure(tf.cast(x, dtype), training)
        addend = None if addend is None else tf.cast(addend, dtype)
        return tf.cast(fused.scale_shift_relu(x, scale, shift, addend), self.compute_dtype)

    def after(
        self,
        linear: Callable[[tf.Tensor], tf.Tensor],
        kernel: keras.Variable,
        training: bool,
        addend: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """The layer's output for `linear(kernel)`, whose channels are the kernel's last axis."""
        # The native kernel scales in the same pass as it shifts, so there folding gains nothing.
        if self.measures(training) or backends.implementation() is native:
            return self.call(linear(tf.cast(kernel, self.compute_dtype)), addend, training)
        scale, shift = self.scale_and_shift()
        y = linear(tf.cast(tf.cast(kernel, scale.dtype) * scale, self.compute_dtype))
        y = tf.nn.relu(tf.nn.bias_add(y, tf.cast(shift, y.dtype)))
        return y if addend is None else y + addend

    def measures(self, training: bool) -> bool:
        """Whether a call takes the batch's statistics."""
        return bool(training and self.trainable)

    def measure(self, x: fused.Rows, training: bool) -> tuple[fused.Rows, tf.Tensor, tf.Tensor]:
        """Returns the `x` to go on with, and the scale and shift that normalise it."""
        shape: tf.Tensor = tf.shape(x.indices if isinstance(x, fused.OctantRows) else x)[:-1]
        moments: edges.Moments | None = None
        if self.measures(training):
            x, mean, variance = fused.moments(x)
            moments = (mean, variance)
        return x, *self.scale_and_shift(moments, shape)

    def of_edges(self, x: edges.Edges, training: bool) -> edges.Edges:
        """Normalises edges, through their table and centres. The ReLU is left to the caller."""
        moments = edges.moments(x) if self.measures(training) else None
        scale, shift = self.scale_and_shift(moments, tf.shape(x.indices))
        return edges.Edges(x.table * scale, x.centers * scale - shift, x.indices)

    def of_linear_map(
        self, x: edges.Powers, matrix: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The matrix and bias that give `x @ matrix` normalised. The ReLU is left to the caller."""
        matrix = tf.convert_to_tensor(matrix)
        moments = edges.linear_moments(x, matrix) if self.measures(training) else None
        scale, shift = self.scale_and_shift(moments, tf.shape(indices))
        return matrix * scale, shift

    def scale_and_shift(
        self, moments: edges.Moments | None = None, shape: Any = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Normalises by the `moments` of rows `[*shape]`, or without any by the moving ones."""
        mean, variance = tf.identity(self.moving_mean), tf.identity(self.moving_variance)
        if moments is not None:
            untouched = tf.reduce_all((mean == 0) & (variance == 1))
            kept = self.momentum ** (tf.cast(shape[0], mean.dtype) / CLOUDS_PER_MOMENTUM)
            rate = tf.where(untouched, tf.ones_like(kept), 1 - kept)
            rate *= tf.cast(tf.reduce_prod(shape) > 1, rate.dtype)

            def follow(moving: Any, old: tf.Tensor, of_batch: tf.Tensor) -> tf.Tensor:
                of_batch = tf.cast(of_batch, old.dtype)
                new = old + rate * (tf.stop_gradient(of_batch) - old)
                moving.assign(new)
                return tf.where(shape[0] > 1, of_batch, new)

            mean = follow(self.moving_mean, mean, moments[0])
            variance = follow(self.moving_variance, variance, moments[1])
        scale = tf.math.rsqrt(variance + self.epsilon) * self.gamma
        return scale, self.beta - mean * scale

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
            shape=(x_shape[-1], self.units),
            initializer="glorot_uniform",
            autocast=False,
            name="kernel",
        )
        self.norm.build(self.compute_output_shape(x_shape))

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        linear = partial(fused.dense, tf.cast(x, self.compute_dtype))
        return self.norm.after(linear, self.kernel, training)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:-1], self.units)


class Units(PointLayer):
    """`DenseUnit`s in a row."""

    def __init__(self, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = widths
        self.units = [
            DenseUnit(width, dtype=self.dtype_policy, name=f"unit{number}")
            for number, width in enumerate(widths, start=1)
        ]

    def build(self, x_shape: Shape) -> None:
        for unit in self.units:
            unit.build(x_shape)
            x_shape = unit.compute_output_shape(x_shape)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        for unit in self.units:
            x = unit(x, training=training)
        return x
