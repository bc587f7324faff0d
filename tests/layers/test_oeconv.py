import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import sphere
from numpy.testing import assert_allclose
from support import check_against_differences

from tfpoint import layers


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("num_neighbors", [8, 24])
def test_equals_the_papers_equations(backend, random, num_neighbors, training):
    xyz, features = sphere(random, 2, 60), random.normal(size=(2, 60, 5)).astype(np.float32)
    layer = layers.OEConv(12, radius=0.7, num_neighbors=num_neighbors)
    layer(xyz, features)
    layer.set_weights([w + random.uniform(-0.3, 0.3, w.shape) for w in layer.get_weights()])
    weights, indices = layer.get_weights(), layer.search(xyz).indices.numpy()

    def naive(xyz, features, *weights):
        return reference.oeconv(xyz, features, indices, weights, training)

    inputs = [tf.constant(xyz), tf.constant(features)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = layer(*inputs, training=training)
    assert_allclose(output, naive(xyz, features, *weights), atol=1e-4)

    upstream = random.normal(size=output.shape).astype(np.float32)
    gradients = tape.gradient(
        output, inputs + [w.value for w in layer.weights], tf.constant(upstream)
    )
    assert [grad is not None for grad in gradients] == [True, True] + [
        w.trainable for w in layer.weights
    ]
    check_against_differences(gradients, naive, [xyz, features, *weights], upstream, random)


def test_without_features_the_coordinates_serve(random):
    xyz, layer = sphere(random, 1, 30), layers.OEConv(4, radius=0.8)
    assert_allclose(layer(xyz), layer(xyz, xyz))


def test_offsets_stay_precise_at_map_coordinates(backend, random):
    xyz, features = sphere(random, 1, 50).astype(float), np.ones((1, 50, 1), np.float32)
    layer = layers.OEConv(4, radius=0.8)
    near = layers.OctantSearch(0.8)(xyz)
    assert_allclose(layer(xyz + 5e6, features, near), layer(xyz, features, near), atol=1e-5)
