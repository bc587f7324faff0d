import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tfpoint.training.muon import Muon, orthogonalized


def by_singular_values(matrix):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize(
    ("rows", "columns", "rank"), [(96, 16, 16), (16, 40, 16), (2048, 256, 256), (512, 256, 1)]
)
def test_only_the_singular_values_change(random, rows, columns, rank):
    matrix = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    found = orthogonalized(tf.constant(matrix, tf.float32))
    assert np.linalg.norm(found - by_singular_values(matrix), 2) < 0.02


def test_no_gradient_gives_no_step():
    assert not orthogonalized(tf.zeros([20, 12])).numpy().any()


def test_hidden_kernels_take_muons_steps_and_the_rest_adams(random):
    def variables():
        shapes = {"conv": (4, 8, 16), "norm": (16,), "first": (3, 16), "predictions": (16, 16)}
        found = []
        for name, shape in shapes.items():
            with keras.name_scope(name):
                found.append(keras.Variable(np.ones(shape, np.float32), name="weights"))
        return found

    ours, adams = variables(), variables()
    muon, adam = Muon(0.1, weight_decay=0.5), keras.optimizers.Adam(0.1, weight_decay=0.5)
    expected, momentum = np.ones((32, 16)), 0
    for _ in range(3):
        gradients = [random.normal(size=variable.shape).astype(np.float32) for variable in ours]
        muon.apply(gradients, ours)
        adam.apply(gradients, adams)
        gradient = gradients[0].reshape(32, 16).astype(float)
        momentum = gradient + 0.95 * momentum
        step = 0.2 * np.sqrt(32) * by_singular_values(gradient + 0.95 * momentum)
        expected -= 0.1 * (0.5 * expected + step)
    assert_allclose(ours[0].numpy().reshape(32, 16), expected, atol=1e-4)
    for variable, other in zip(ours[1:], adams[1:], strict=True):
        assert_allclose(variable, other)
