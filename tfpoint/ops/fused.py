"""The steps around batch normalisation, fused where the backend can. Layers are built on these."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfpoint.ops import backends, native, placement, portable
from tfpoint.ops.native import library


class OctantRows(NamedTuple):
    """Stands for a tensor `[B, N, 8, C]` that is never stored whole on a CPU at inference."""

    table: tf.Tensor
    centers: tf.Tensor
    indices: tf.Tensor


type Rows = tf.Tensor | OctantRows


def octant_rows(table: tf.Tensor, centers: tf.Tensor, indices: tf.Tensor) -> tf.Tensor | OctantRows:
    """`rows[b, n, o] = sum over s of table[b, indices[b, n, o, s], s] - centers[b, n]`.

    The result is for `moments` and `octant_dense`.
    """
    if placement.on_plain_cpu():
        return OctantRows(table, centers, indices)
    return summed_rows(table, centers, indices)


def summed_rows(table: tf.Tensor, centers: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """The same as a tensor, for any number of groups in place of the octants."""
    sums = backends.implementation(table.dtype).gather_sum(table, indices, None)
    return sums - centers[:, :, None]


def moments(x: Rows) -> tuple[Rows, tf.Tensor, tf.Tensor]:
    """Returns `x`, and the mean and variance of each of its channels.

    Go on with the returned `x`: its gradient and the moments' are then added in place.
    """
    if not isinstance(x, OctantRows):
        return backends.cpu_only_implementation(x.dtype).moments(x)
    if backends.cpu_only_implementation(x.table.dtype) is not native:
        return moments(summed_rows(*x))
    table, centers, mean, variance = native.octant_moments(*x)
    return OctantRows(table, centers, x.indices), mean, variance


def scale_shift_relu(
    x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, addend: tf.Tensor | None = None
) -> tf.Tensor:
    """`relu(x * scale + shift) + addend`, with a scale and a shift for each channel."""
    return backends.cpu_only_implementation(x.dtype).scale_shift_relu(x, scale, shift, addend)


def octant_dense(
    rows: tf.Tensor | OctantRows, scale: tf.Tensor, shift: tf.Tensor, kernel: tf.Tensor
) -> tf.Tensor:
    """`sum over o of relu(rows[:, :, o] * scale + shift) @ kernel[o]`.

    It is in the kernel's dtype, or, from the native kernel, in float32.
    """
    if not isinstance(rows, OctantRows):
        hidden = tf.cast(scale_shift_relu(rows, scale, shift), kernel.dtype)
        return dense(hidden, kernel, axes=2)
    if backends.cpu_only_implementation(rows.table.dtype) is native:
        return native.octant_dense(*rows, scale, shift, kernel)
    # An octant at a time, the rows stay in the cache.
    table, base, products = rows.table * scale, shift - rows.centers * scale, []
    for indices, part in zip(tf.unstack(rows.indices, axis=2), tf.unstack(kernel), strict=True):
        hidden = tf.nn.relu(tf.add_n([*portable.gathered_terms(table, indices), base]))
        products.append(dense(tf.cast(hidden, kernel.dtype), part))
    return tf.add_n(products)


def dense(
    x: tf.Tensor,
    kernel: tf.Tensor,
    axes: int = 1,
    then: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    """Contracts the last `axes` of `x` with the first of `kernel`, as one matrix product.

    `tf.matmul` on a batch would hold a gradient of the kernel for each cloud. `then` is applied
    to the product while it is a matrix, where a bias and a ReLU can fuse into `tf.matmul`.
    """
    depth, trailing = kernel.shape[:axes].num_elements(), kernel.shape[axes:].as_list()
    multiply = native.dense if _native_product_pays(x, axes) else tf.matmul
    y = multiply(tf.reshape(x, [-1, depth]), tf.reshape(kernel, [depth, -1]))
    shape = tf.shape(x)
    leading = [size or shape[axis] for axis, size in enumerate(x.shape[:-axes])]
    return tf.reshape(then(y) if then else y, leading + trailing)


def _native_product_pays(x: tf.Tensor, axes: int) -> bool:
    """It skips zeros only with AVX2, and one row a cloud would not repay its copy of the kernel."""
    return (
        x.shape.rank > axes + 1
        and backends.cpu_only_implementation(x.dtype) is native
        and library.vector_bits() == 256
    )


def dense_relu(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, axes: int = 1) -> tf.Tensor:
    return dense(x, kernel, axes, lambda y: tf.nn.relu(tf.nn.bias_add(y, bias)))
