import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import awkward_clouds, line
from numpy.testing import assert_allclose, assert_array_equal
from support import check_gradients

from tfpoint import ops


@pytest.mark.parametrize("shape", [(), (5,), (2100, 2), (4, 8, 3), (0, 2)])
@pytest.mark.parametrize("channels", [1, 3, 37])
def test_group_matches_reference(kernels, random, shape, channels):
    values = random.normal(size=(2, 9, channels)).astype(np.float32)
    indices = random.integers(9, size=(2, *shape))
    assert_array_equal(ops.group(values, indices), reference.group(values, indices), strict=True)
    check_gradients(
        lambda v: ops.group(v, indices), lambda v: reference.group(v, indices), [values], random
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_group_keeps_the_dtype(backend, dtype):
    assert_array_equal(ops.group(line(4, 5, dtype=dtype), [[1]]), line(5, dtype=dtype), strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8])
def test_group_gradient_counts_uses(backend, dtype):
    values = tf.ones([1, 3, 1])
    with tf.GradientTape() as tape:
        tape.watch(values)
        rows = ops.group(values, np.array([[0, 0, 0, 2]], dtype))
    assert_array_equal(tape.gradient(rows, values)[0, :, 0], [3, 0, 1])


def test_group_has_a_second_derivative(backend):
    values = tf.constant([[[1.0], [2.0], [3.0]]])
    with tf.GradientTape() as outer:
        outer.watch(values)
        with tf.GradientTape() as inner:
            inner.watch(values)
            cubes = ops.group(values, [[0, 0, 2]]) ** 3
        slopes = inner.gradient(cubes, values)
    assert_allclose(outer.gradient(slopes, values)[0, :, 0], [12, 0, 18], rtol=1e-6)


@pytest.mark.parametrize("index", [-1, 3, 2**32])
def test_group_refuses_an_index_out_of_range(cpu_backend, index):
    values, indices = tf.ones([2, 3, 1]), np.array([[0, index], [0, 0]])
    with pytest.raises(
        (ValueError, tf.errors.InvalidArgumentError), match="indices must be from 0"
    ):
        ops.group(values, indices)
    with pytest.raises(tf.errors.InvalidArgumentError, match="indices"):
        tf.function(ops.group)(values, indices)
    rows = tf.function(ops.group, jit_compile=True)(values, indices)
    assert_array_equal(rows[..., 0], [[1, np.nan], [1, 1]])


def test_query_on_a_point_gets_its_value(backend):
    inputs = [tf.constant(x) for x in ([[[10.0], [20], [30]]], line(0, 1, 2), line(1))]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = ops.interpolate(*inputs)
    assert result == 20
    values_gradient, *others = tape.gradient(result, inputs)
    assert_array_equal(values_gradient, [[[0], [1], [0]]])
    assert np.isfinite(tf.concat(others, 1)).all()


def test_single_source_fills_everything(backend):
    assert_array_equal(ops.interpolate([[[7.0]]], line(3), line(0, 3, 9)), [[[7], [7], [7]]])


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("size", [2, 50])
def test_interpolate_matches_reference(kernels, random, size, scale):
    xyz, lengths = awkward_clouds(random, size)
    queries, _ = awkward_clouds(random, 30)
    queries[:, :2] = xyz[:, :2]
    xyz, queries = xyz * np.float32(scale), queries * np.float32(scale)
    values = random.normal(size=(len(xyz), size, 19)).astype(np.float32)
    values[np.arange(size) >= lengths[:, None]] = np.nan
    expected = reference.interpolate(values, xyz, queries, lengths)
    assert_allclose(ops.interpolate(values, xyz, queries, lengths=lengths), expected, atol=1e-5)


def test_interpolate_where_distances_overflow(backend):
    values = [[[2.0], [4.0]]]
    assert_array_equal(ops.interpolate(values, line(1, 1e30), line(0, -1e30)), [[[2], [3]]])


def test_interpolate_gradients(kernels, random):
    inputs = [
        random.normal(size=shape).astype(np.float32) for shape in [(2, 5, 2), (2, 5, 3), (2, 7, 3)]
    ]
    check_gradients(ops.interpolate, reference.interpolate, inputs, random)
