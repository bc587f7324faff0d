from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import reference
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from support import check_gradients

from tfpoint.ops import edges, fused, native


def normal(random, *shapes):
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("shape", [(2, 1), (3, 200, 37), (600, 64)])
def test_normalization(kernels, random, shape):
    def ours(x, gamma, addend):
        x, mean, variance = fused.moments(x)
        return fused.scale_shift_relu(x, gamma / variance, -mean, addend)

    def naive(x, gamma, addend):
        rows = x.reshape(-1, shape[-1])
        return np.maximum(x * gamma / rows.var(0) - rows.mean(0), 0) + addend

    inputs = normal(random, shape, shape[-1:], shape)
    assert_allclose(ours(*inputs), naive(*inputs), rtol=1e-4, atol=1e-4)
    check_gradients(ours, naive, inputs, random)


def test_variance_survives_a_large_mean(kernels, random):
    x = random.normal(1000, 0.1, (5000, 20)).astype(np.float32)
    assert_allclose(fused.moments(x)[2], x.astype(float).var(0), rtol=1e-3)


def test_a_replica_with_no_cloud_has_finite_moments(backend):
    assert_array_equal(fused.moments(tf.zeros([0, 5, 2]))[1:], np.zeros((2, 2)))


def test_relu_passes_nan_on(kernels):
    x = tf.constant([[np.nan] * 17])
    assert np.isnan(fused.scale_shift_relu(x, tf.ones(17), tf.zeros(17))).all()


def dense(backend, x, kernel):
    """The native op at every width, since an export may be served on another processor."""
    return (native.dense if backend == "native" else fused.dense)(x, kernel)


@pytest.mark.parametrize("zeros", [0, 0.6, 1])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 64, 64), (150, 131, 70), (140, 70, 600)])
def test_dense(kernels, random, sizes, zeros):
    points, channels, filters = sizes
    x, kernel = normal(random, (2, points, channels), (channels, filters))
    x *= random.random(x.shape) >= zeros
    assert_allclose(dense(kernels, tf.constant(x), tf.constant(kernel)), x @ kernel, atol=1e-4)
    check_gradients(partial(dense, kernels), np.matmul, [x, kernel], random)


def test_skipping_zeros_changes_no_bit_and_hides_no_nan(kernels, random):
    """How sparse the other rows are decides which kernel a row gets."""
    full, kernel = normal(random, (2, 60, 150), (150, 200))
    full[0, 1, 100] = np.nan
    full[0, :2, ::3] = 0
    sparse = full * (np.arange(60) < 2)[:, None]
    first, second = (dense(kernels, tf.constant(x), tf.constant(kernel)) for x in (full, sparse))
    assert_array_equal(first[0, 0], second[0, 0])
    assert np.isnan(second[0, 1]).all()


def test_kernels_that_share_the_threads_do_not_mix(random):
    problems = [normal(random, (1, size, 64), (64, 64)) for size in range(200, 1800, 200)]

    def worst_error(problem):
        return max(np.abs(native.dense(*problem) - np.matmul(*problem)).max() for _ in range(50))

    with ThreadPoolExecutor(len(problems)) as pool:
        assert max(pool.map(worst_error, problems)) < 1e-4


def test_dense_of_no_clouds(kernels):
    x, kernel = tf.zeros([0, 5, 3]), tf.Variable(tf.ones([3, 64]))
    with tf.GradientTape() as tape:
        y = dense(kernels, x, kernel)
    assert y.shape == (0, 5, 64)
    assert_array_equal(tape.gradient(y, kernel), np.zeros((3, 64)))


def octant_inputs(random, batch, size, slots, channels, filters):
    """Its points range from no empty octant to eight."""
    indices = random.integers(size, size=(batch, size, 8, slots), dtype=np.int32)
    empty = random.random((batch, size, 8, 1)) < random.uniform(-0.2, 1.2, (batch, size, 1, 1))
    indices = np.where(empty, np.arange(size, dtype=np.int32)[:, None, None], indices)
    shapes = (
        (batch, size, slots, channels),
        (batch, size, channels),
        channels,
        (8, channels, filters),
    )
    return indices, normal(random, *shapes)


def octant_step(indices, table, centers, gamma, kernel):
    rows, mean, variance = fused.moments(fused.octant_rows(table, centers, tf.constant(indices)))
    return fused.octant_dense(rows, gamma / variance, -mean, tf.convert_to_tensor(kernel))


@pytest.mark.parametrize(
    "sizes",
    [
        (2, 1, 1, 1, 1),
        (3, 40, 2, 32, 32),
        (1, 300, 3, 150, 7),
        (2, 70, 4, 21, 100),
        (1, 1100, 2, 8, 8),
        (2, 150, 2, 70, 130),
    ],
)
def test_octant_step(kernels, random, sizes):
    indices, inputs = octant_inputs(random, *sizes)

    def naive(table, centers, gamma, kernel):
        planes = range(table.shape[2])
        rows = (
            sum(reference.group(table[:, :, s], indices[..., s]) for s in planes)
            - centers[:, :, None]
        )
        hidden = np.maximum(rows * gamma / rows.var((0, 1, 2)) - rows.mean((0, 1, 2)), 0)
        return np.tensordot(hidden, kernel, 2)

    expected = naive(*(array.astype(float) for array in inputs))
    assert_allclose(octant_step(indices, *inputs), expected, atol=1e-4 * np.abs(expected).max())
    # Among this many ReLUs, one or two fall on the other side of zero in float64.
    check_gradients(lambda *x: octant_step(indices, *x), naive, inputs, random, tolerance=1e-2)


def test_cpu_gradients_are_deterministic(cpu_backend, random):
    indices, inputs = octant_inputs(random, 5, 600, 2, 70, 70)
    tensors = [tf.constant(array) for array in inputs]

    def gradients():
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            loss = tf.square(octant_step(indices, *tensors))
        return tape.gradient(loss, tensors)

    first = gradients()
    for _ in range(3):
        for again, expected in zip(gradients(), first, strict=True):
            assert_array_equal(again, expected)


@pytest.mark.parametrize("width", [5, 37, 64, 130])
@pytest.mark.parametrize("step", ["octants", "modulated", "max"])
def test_bfloat16_products_are_those_of_float32_to_its_rounding(random, step, width):
    indices, (table, centers, gamma, kernel) = octant_inputs(random, 3, 101, 2, width, width + 3)
    near, matrix = indices[..., 0], tf.constant(normal(random, (2, 4, width))[0])

    def run(dtype):
        inputs = [tf.constant(centers), tf.constant(kernel)]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            x, weights = inputs[0], tf.cast(inputs[1], dtype)
            powers = edges.relu_powers(edges.Edges(x[..., :4], x[..., 1:5], near), 2)
            y = {
                "octants": lambda: octant_step(indices, table, x, gamma, weights),
                "modulated": lambda: edges.modulated_dense(powers, matrix, gamma, x, near, weights),
                "max": lambda: edges.dense_max(powers, matrix, gamma, weights[0], False)[0],
            }[step]()
        # Rounding may pick another winner of the max.
        return [y] if step == "max" else [y, *tape.gradient(y, inputs, tf.sin(y * 0 + x[..., :1]))]

    with tf.device("CPU"):
        for rounded, exact in zip(run(tf.bfloat16), run(tf.float32), strict=True):
            assert 0 < np.linalg.norm(rounded - exact) < 0.01 * np.linalg.norm(exact)
