import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from tfpoint import layers


@pytest.mark.parametrize("training", [True, False])
def test_dense_unit_matches_reference(backend, random, training):
    x, layer = random.normal(size=(3, 7, 5)).astype(np.float32), layers.DenseUnit(9)
    layer.build(x.shape)
    expected = reference.dense_unit(x, layer.get_weights(), training)
    assert_allclose(layer(x, training=training), expected, atol=1e-5)


def test_first_batch_sets_the_statistics_and_later_ones_count_by_size(backend, random):
    x, layer = random.normal(5, 0.1, (32, 4, 3)).astype(np.float32), layers.BatchNormReLU(0.7)
    layer(x, training=True)
    assert_allclose(layer.moving_variance, x.var((0, 1)), rtol=1e-3)
    layer(x + 1, training=True)
    assert_allclose(layer.moving_mean, x.mean((0, 1)) + 0.3, rtol=1e-5)
    before = layer.moving_mean.numpy()
    layer(x[:1] + 10, training=True)
    assert_allclose(layer.moving_mean, before + 0.11, atol=0.01)


def test_a_lone_row_uses_the_statistics_and_leaves_them(backend, random):
    x, layer = random.normal(size=(8, 3)).astype(np.float32), layers.BatchNormReLU()
    layer(x, training=True)
    before = layer.get_weights()
    assert_array_equal(layer(x[:1] + 2, training=True), layer(x[:1] + 2))
    assert_array_equal(layer.get_weights(), before)


def test_frozen_layer_keeps_its_statistics(random):
    layer = layers.BatchNormReLU(trainable=False)
    layer(random.normal(3, size=(8, 3)), training=True)
    assert_array_equal(layer.moving_mean, [0, 0, 0])
