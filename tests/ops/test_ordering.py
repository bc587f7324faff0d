import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from tfpoint import ops
from tfpoint.ops.ordering import hash_order

CELLS = ["none", "shuffled", "adjacent"]


def awkward_clouds(random, size, channels):
    rows = random.normal(size=(7, size, channels)).astype(np.float32)
    rows[1] = np.round(rows[1])  # twins, and zeros of both signs
    rows[2, ::3, -1], rows[2, 1::7, 0] = np.nan, -np.inf
    rows[3] = np.nan
    rows[4] = rows[4, 0]
    rows[5] = np.tanh(rows[5]) * 3e38
    rows[6] = random.integers(513, size=rows.shape[1:])  # on the borders of cells
    return rows


@pytest.mark.parametrize("cells", CELLS)
@pytest.mark.parametrize(("size", "channels"), [(1, 3), (700, 3), (90, 7)])
def test_both_backends_give_one_order(random, cells, size, channels):
    rows = tf.constant(awkward_clouds(random, size, channels))
    with ops.backend("portable"):
        expected = hash_order(rows, cells)
    for ours, theirs in zip(hash_order(rows, cells), expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_the_order_that_stored_models_were_trained_on_stays(backend):
    rows = tf.constant(np.arange(24).reshape(1, 8, 3) ** 2 % 29, tf.float32)
    assert [hash_order(rows, cells).indices[0].numpy().tolist() for cells in CELLS] == [
        [1, 5, 3, 0, 7, 6, 4, 2],
        [4, 1, 0, 2, 7, 6, 3, 5],
        [5, 4, 3, 1, 2, 7, 6, 0],
    ]


@pytest.mark.parametrize("cells", CELLS)
def test_it_lists_each_finite_row_once_however_they_are_stored(backend, random, cells):
    rows = awkward_clouds(random, 200, 4)
    shuffled = rows[:, random.permutation(200)]
    order, again = ([*map(np.asarray, hash_order(tf.constant(x), cells))] for x in (rows, shuffled))
    for cloud, other, indices, length, positions, others in zip(
        rows, shuffled, *order, again[0], strict=True
    ):
        real = np.isfinite(cloud).all(axis=1)
        assert length == len(np.unique(cloud[real] + 0, axis=0))
        assert_array_equal(cloud[indices[positions[real]]], cloud[real])
        assert_array_equal(cloud[indices[:length]], other[others[:length]])
