import numpy as np
import pytest
import reference
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from support import check_gradients

from tfpoint.ops import edges

# Clouds, points, queries, k, width, degree, channels, filters
SIZES = pytest.mark.parametrize(
    "sizes",
    [
        (2, 2, 2, 1, 1, 1, 1, 1),
        (3, 40, 110, 16, 10, 3, 64, 32),
        (1, 30, 7, 130, 70, 1, 67, 21),
        (2, 50, 700, 3, 17, 2, 5, 70),
        (2, 40, 150, 4, 9, 3, 130, 70),
    ],
)


def make_inputs(random, batch, points, queries, k, width, degree, channels, filters):
    shapes = [(batch, points, width), (batch, queries, width), (degree, width, channels), channels]
    shapes += [(batch, points, channels), (k, channels, filters)]
    indices = random.integers(points, size=(batch, queries, k), dtype=np.int32)
    return indices, [random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]


def powers_of(table, centers, indices, degree):
    x = edges.Edges(tf.convert_to_tensor(table), tf.convert_to_tensor(centers), indices)
    return edges.relu_powers(x, degree)


def naive_linear(table, centers, indices, matrix):
    x = np.maximum(reference.group(table, indices) - centers[:, :, None], 0)
    return sum(x ** (m + 1) @ part for m, part in enumerate(matrix))


def naive_moments(x):
    return np.stack([x.mean((0, 1, 2)), x.var((0, 1, 2))])


def check(ours, naive, inputs, random):
    expected = naive(*(array.astype(float) for array in inputs))
    assert_allclose(ours(*map(tf.constant, inputs)), expected, atol=1e-4 * np.abs(expected).max())
    # Among this many ReLUs, one or two fall on the other side of zero in float64.
    check_gradients(ours, naive, inputs, random, tolerance=1e-2)


@SIZES
def test_moments(kernels, random, sizes):
    indices, inputs = make_inputs(random, *sizes)
    check(
        lambda table, centers: tf.stack(edges.moments(edges.Edges(table, centers, indices))),
        lambda table, centers: naive_moments(reference.group(table, indices) - centers[:, :, None]),
        inputs[:2],
        random,
    )


@SIZES
def test_linear_moments(kernels, random, sizes):
    indices, inputs = make_inputs(random, *sizes)

    def ours(table, centers, matrix):
        return tf.stack(
            edges.linear_moments(powers_of(table, centers, indices, len(matrix)), matrix)
        )

    def naive(table, centers, matrix):
        return naive_moments(naive_linear(table, centers, indices, matrix))

    check(ours, naive, inputs[:3], random)


def modulated(indices, table, centers, matrix, bias, features, kernel):
    x = powers_of(table, centers, indices, len(matrix))
    return edges.modulated_dense(x, matrix, bias, features, indices, kernel)


@SIZES
def test_modulated_dense(kernels, random, sizes):
    indices, inputs = make_inputs(random, *sizes)

    def naive(table, centers, matrix, bias, features, kernel):
        hidden = np.maximum(naive_linear(table, centers, indices, matrix) + bias, 0)
        return np.tensordot(hidden * reference.group(features, indices), kernel, 2)

    check(lambda *x: modulated(indices, *x), naive, inputs, random)


def normalized_max(indices, table, centers, matrix, bias, kernel):
    x = powers_of(table, centers, indices, len(matrix))
    y, (mean, variance) = edges.dense_max(x, matrix, bias, kernel, measure=True)
    return (y - mean) / (variance + 1)


@SIZES
def test_dense_max(kernels, random, sizes):
    indices, inputs = make_inputs(random, *sizes)

    def naive(table, centers, matrix, bias, kernel):
        y = np.maximum(naive_linear(table, centers, indices, matrix) + bias, 0) @ kernel
        mean, variance = naive_moments(y)
        return (y.max(axis=2) - mean) / (variance + 1)

    check(lambda *x: normalized_max(indices, *x), naive, [*inputs[:4], inputs[5][0]], random)


def test_variance_survives_a_large_mean(kernels, random):
    indices, (table, centers, matrix, *_) = make_inputs(random, 2, 300, 900, 8, 4, 1, 3, 1)
    found = edges.linear_moments(powers_of(table, centers - 1000, indices, 1), tf.constant(matrix))
    expected = naive_moments(naive_linear(table.astype(float), centers - 1000, indices, matrix))
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("point", [0, 1])
def test_max_passes_nan_on(cpu_backend, point):
    table = np.ones((1, 2, 1), np.float32)
    table[0, point] = np.nan
    x = powers_of(table, tf.zeros([1, 1, 1]), tf.constant([[[0, 1]]]), 1)
    y, _ = edges.dense_max(x, tf.ones([1, 1, 1]), tf.zeros(1), tf.ones([1, 1]), measure=False)
    assert np.isnan(y).all()


def all_gradients(indices, inputs):
    tensors = [tf.constant(array) for array in inputs]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        x = powers_of(*tensors[:2], indices, len(inputs[2]))
        outputs = [
            modulated(indices, *tensors),
            normalized_max(indices, *tensors[:4], tensors[5][0]),
            *edges.linear_moments(x, tensors[2]),
            *edges.moments(edges.Edges(*tensors[:2], indices)),
        ]
    return tape.gradient(outputs, tensors)


def test_cpu_gradients_are_deterministic(cpu_backend, random):
    problem = make_inputs(random, 5, 300, 300, 8, 10, 3, 20, 20)
    first = all_gradients(*problem)
    for _ in range(3):
        for again, expected in zip(all_gradients(*problem), first, strict=True):
            assert_array_equal(again, expected)


def test_no_clouds_give_zero_gradients(backend, random):
    indices, inputs = make_inputs(random, 0, 5, 5, 2, 3, 2, 4, 4)
    for gradient, array in zip(all_gradients(indices, inputs), inputs, strict=True):
        assert_array_equal(tf.convert_to_tensor(gradient), np.zeros_like(array))
