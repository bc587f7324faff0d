import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import awkward_clouds, line
from numpy.testing import assert_array_equal

from tfpoint.ops import farthest_point_sample


@pytest.mark.parametrize(
    ("cloud", "expected"),
    [
        (line(*[2] * 8), [0, 1, 2, 3]),
        (line(0, 1, 10), [0, 2, 1, 0, 2, 1, 0]),
        (line(1, 0.9, 0), [0, 2]),
        (line(0, -1, 1), [0, 1, 2]),
        (line(np.nan, 0, np.inf, 4, 1), [1, 3, 4, 1]),
        (line(np.nan, np.nan), [0, 0, 0]),
        (line(*[0] * 69_999, 1), [0, 69_999]),
    ],
    ids=["coincident", "runs out", "origin", "tie", "not finite", "empty", "past 16 bits"],
)
def test_small_cases(kernels, cloud, expected):
    assert_array_equal(farthest_point_sample(cloud, len(expected)), [expected])


@pytest.mark.parametrize("size", [1, 2, 17, 64, 65, 300, 1100])
def test_matches_reference(kernels, random, size):
    xyz, lengths = awkward_clouds(random, size)
    start = random.integers(size, size=len(xyz))
    expected = reference.farthest_point_sample(xyz, 70, lengths, start)
    assert_array_equal(
        farthest_point_sample(xyz, 70, lengths=lengths, start=start), expected, strict=True
    )


def test_one_start_serves_all_clouds(backend, random):
    xyz = random.normal(size=(3, 9, 3))
    assert_array_equal(farthest_point_sample(xyz, 2, start=5)[:, 0], [5, 5, 5])


def test_count_may_be_a_tensor(backend):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 3])])
    def half(xyz):
        return farthest_point_sample(xyz, tf.shape(xyz)[1] // 2)

    assert_array_equal(half(line(0, 1, 5, 2)), [[0, 2]])
