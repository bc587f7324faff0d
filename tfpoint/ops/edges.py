"""Steps on edges: tensors `[B, Q, K, ...]`, with a row for each query and each of its neighbours.

The native CPU kernels never store them, so there a named tuple stands for the tensor.
"""

from typing import NamedTuple

import tensorflow as tf

from tfpoint.ops import backends, native, placement, portable
from tfpoint.ops.fused import dense, dense_relu

Moments = tuple[tf.Tensor, tf.Tensor]


class Edges(NamedTuple):
    """Stands for `table[b, indices[b, q, k]] - centers[b, q]`, which is `[B, Q, K, L]`."""

    table: tf.Tensor
    centers: tf.Tensor
    indices: tf.Tensor

    def tensor(self) -> tf.Tensor:
        return _group(self.table, self.indices) - self.centers[:, :, None]

    def mapped(self, kernel: tf.Tensor) -> Edges:
        """Stands for `tensor() @ kernel`."""
        table = dense(self.table, kernel)
        centers = table if self.centers is self.table else dense(self.centers, kernel)
        return Edges(table, centers, self.indices)

    def fuses(self) -> bool:
        return backends.cpu_only_implementation(self.table.dtype) is native


class _ReluPowers(NamedTuple):
    edges: Edges
    degree: int


# `[B, Q, K, degree, L]`
type Powers = tf.Tensor | _ReluPowers


def powers(x: tf.Tensor, degree: int) -> Powers:
    terms = [x]
    while len(terms) < degree:
        terms.append(terms[-1] * x)
    return tf.stack(terms, axis=-2)


def relu_powers(edges: Edges, degree: int) -> Powers:
    if edges.fuses():
        return _ReluPowers(edges, degree)
    return powers(tf.nn.relu(edges.tensor()), degree)


def moments(edges: Edges) -> Moments:
    """The mean and variance of each channel."""
    return native.edge_moments(*edges) if edges.fuses() else portable.moments(edges.tensor())[1:]


def linear_moments(x: Powers, matrix: tf.Tensor) -> Moments:
    """The moments of `x @ matrix [degree, L, C]`, which need not be computed for them."""
    if isinstance(x, _ReluPowers):
        return _mapped(*native.power_covariance(*x.edges, x.degree), matrix)
    return _mapped(*portable.covariance(x, 2), matrix)


def modulated_dense(
    x: Powers,
    matrix: tf.Tensor,
    bias: tf.Tensor,
    features: tf.Tensor,
    indices: tf.Tensor,
    kernel: tf.Tensor,
) -> tf.Tensor:
    """`sum over k of (relu(x @ matrix + bias) * neighbour k's features) @ kernel[k]`.

    Like the two functions below, it returns `[B, Q, filters]` in the kernel's dtype, or, from the
    native kernels, in float32.
    """
    if isinstance(x, _ReluPowers):
        wide = tf.cast(features, tf.float32)
        return native.modulated_dense(*x.edges, matrix, bias, wide, kernel=kernel)
    hidden = tf.cast(dense_relu(x, matrix, bias, axes=2), kernel.dtype)
    return dense(hidden * _group(tf.cast(features, kernel.dtype), indices), kernel, axes=2)


def bilinear(x: Powers, features: tf.Tensor, indices: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Multiplies each term of `x` by each feature, and by `kernel [K, degree, L, C, filters]`."""
    slots, degree, width, channels, filters = kernel.shape
    kernels = tf.unstack(tf.reshape(kernel, [slots, -1, channels, filters]), axis=1)
    if isinstance(x, _ReluPowers):
        # A matrix of ones and zeros picks a term, and the ReLU leaves it as it is.
        picks = tf.reshape(tf.eye(degree * width), [-1, degree, width, 1]) * tf.ones(channels)
        products = [
            modulated_dense(x, pick, tf.zeros(channels), features, indices, part)
            for pick, part in zip(tf.unstack(picks), kernels, strict=True)
        ]
    else:
        near = _group(tf.cast(features, kernel.dtype), indices)
        terms = [term for power in tf.unstack(x, axis=3) for term in tf.split(power, width, -1)]
        products = [
            dense(near * tf.cast(term, kernel.dtype), part, axes=2)
            for term, part in zip(terms, kernels, strict=True)
        ]
    return tf.add_n(products)


def dense_max(
    x: Powers, matrix: tf.Tensor, bias: tf.Tensor, kernel: tf.Tensor, measure: bool
) -> tuple[tf.Tensor, Moments | None]:
    """The max over k of `relu(x @ matrix + bias) @ kernel`; if `measure`, its moments too."""
    if isinstance(x, _ReluPowers):
        y, _, *statistics = native.dense_max(*x.edges, matrix, bias, kernel=kernel, measure=measure)
    else:
        hidden = dense_relu(x, matrix, bias, axes=2)
        y = tf.reduce_max(dense(tf.cast(hidden, kernel.dtype), kernel), axis=2)
        statistics = list(portable.covariance(hidden, 1)) if measure else []
    found = _mapped(statistics[0], statistics[1], tf.cast(kernel, bias.dtype)) if measure else None
    return y, found


def _group(table: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    if backends.implementation(table.dtype) is native:
        return native.group(table, indices)
    return portable.group(table, placement.for_stock_ops(indices))


def _mapped(mean: tf.Tensor, covariance: tf.Tensor, matrix: tf.Tensor) -> Moments:
    """The moments after a linear map. Powers are correlated, so terms cancel: hence float64."""
    wide = tf.cast(tf.reshape(matrix, [-1, matrix.shape[-1]]), tf.float64)
    mean, covariance = (
        tf.cast(tf.reshape(tensor, [-1, wide.shape[0]]), tf.float64)
        for tensor in (mean, covariance)
    )
    variance = tf.nn.relu(tf.reduce_sum(wide * (covariance @ wide), axis=0))
    return tf.cast((mean @ wide)[0], matrix.dtype), tf.cast(variance, matrix.dtype)
