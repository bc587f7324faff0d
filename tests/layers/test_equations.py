"""Each layer's values and gradients, against its equations written naively."""

from functools import partial

import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import sphere
from numpy.testing import assert_allclose, assert_array_equal
from support import check_against_differences

from tfpoint import layers

both_modes = pytest.mark.parametrize("training", [True, False])


@pytest.fixture
def cloud(random):
    return sphere(random, 2, 60), random.normal(size=(2, 60, 5)).astype(np.float32)


def check_layer(layer, call, naive, inputs, training, random):
    """`naive(*inputs, weights)` is the reference for `call(*inputs, training=training)`."""
    call(*inputs)
    for weight in layer.weights:
        signs = random.choice([-1, 1, 1], weight.shape) if weight.name == "gamma" else 1
        weight.assign(signs * (weight.numpy() + random.uniform(-0.3, 0.3, weight.shape)))
    weights, tensors = layer.get_weights(), [tf.constant(array) for array in inputs]

    def on_all(*arrays):
        return naive(*arrays[: len(inputs)], arrays[len(inputs) :])

    with tf.GradientTape() as tape:
        tape.watch(tensors)
        output = call(*tensors, training=training)
    expected = on_all(*(array.astype(float) for array in (*inputs, *weights)))
    assert np.ptp(expected) > 0
    assert_allclose(output, expected, atol=1e-4 * max(expected.max(), 1))

    upstream = random.normal(size=output.shape).astype(np.float32)
    sources = tensors + [weight.value for weight in layer.weights]
    gradients = tape.gradient(output, sources, tf.constant(upstream))
    trainable = [True] * len(inputs) + [weight.trainable for weight in layer.weights]
    assert [grad is not None for grad in gradients] == trainable
    check_against_differences(gradients, on_all, [*inputs, *weights], upstream, random)


def check_convolution(layer, equations, cloud, training, random, **settings):
    indices = layer.search(cloud[0]).indices.numpy()

    def naive(xyz, features, weights):
        return equations(xyz, features, indices, weights, training, **settings)

    check_layer(layer, layer, naive, cloud, training, random)


@both_modes
@pytest.mark.parametrize("num_neighbors", [8, 24])
def test_oeconv(backend, cloud, random, num_neighbors, training):
    layer = layers.OEConv(12, radius=0.7, num_neighbors=num_neighbors)
    check_convolution(layer, reference.oeconv, cloud, training, random)


@both_modes
def test_pointsift_unit(backend, cloud, random, training):
    layer = layers.PointSIFTUnit(12, radius=0.7)
    nearest = reference.octant_search(cloud[0], radius=0.7, per_octant=1, select="nearest")[0]
    assert_array_equal(layer.search(cloud[0]).indices, nearest)
    check_convolution(layer, reference.pointsift, cloud, training, random)


@both_modes
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"separable": False},
        {"separable": False, "activation": "tanh", "projections": 2},
        {"projections": None},
        *({"degree": 1, "activation": name} for name in [*reference.ACTIVATIONS, "unit"]),
    ],
    ids=str,
)
def test_psconv(backend, cloud, random, settings, training):
    layer = layers.PSConv(12, k=7, **settings)
    assert_array_equal(layer.search(cloud[0]).indices, reference.knn(cloud[0], k=7)[0])
    check_convolution(layer, reference.psconv, cloud, training, random, **settings)


@both_modes
@pytest.mark.parametrize("widths", [(6,), (6, 7), (6, 7, 9), (4, 4, 4, 4)])
def test_neighbor_mlp(backend, cloud, random, widths, training):
    def equations(xyz, features, *others):
        return reference.pooled_mlp(xyz, features, xyz, *others)

    check_convolution(layers.NeighborMLP(widths, k=5), equations, cloud, training, random)


@both_modes
@pytest.mark.parametrize("scales", [(0.6, 8, (6, 7, 9)), ((0.4, 0.9), (4, 12), ((5, 5, 6), (7,)))])
def test_set_abstraction(backend, cloud, random, scales, training):
    layer = layers.SetAbstraction(20, *scales)
    chosen = layer.sampling(cloud[0]).numpy()
    centers = reference.group(cloud[0], chosen)
    assert_array_equal(layer(*cloud)[0], centers)
    balls = [ball(cloud[0], centers).indices.numpy() for ball in layer.balls]

    def naive(xyz, features, weights):
        centers, split = reference.group(xyz, chosen), (weights[:15], weights[15:])
        outputs = [
            reference.pooled_mlp(xyz, features, centers, indices, own, training)
            for indices, own in zip(balls, split, strict=False)
        ]
        return np.concatenate(outputs, axis=-1)

    check_layer(layer, lambda *x, **mode: layer(*x, **mode)[1], naive, cloud, training, random)


@both_modes
def test_global_abstraction(backend, cloud, random, training):
    layer = layers.GlobalAbstraction((6, 9))
    check_layer(
        layer, layer, lambda *x: reference.global_abstraction(*x, training), cloud, training, random
    )


@both_modes
def test_feature_propagation(backend, cloud, random, training):
    layer, (queries, skip) = layers.FeaturePropagation((6, 9)), cloud
    inputs = random.normal(size=(2, 9, 4)).astype(np.float32), sphere(random, 2, 9), queries, skip
    check_layer(
        layer,
        layer,
        lambda *x: reference.feature_propagation(*x, training),
        inputs,
        training,
        random,
    )


@both_modes
def test_feature_propagation_from_a_whole_cloud(backend, cloud, random, training):
    layer = layers.FeaturePropagation([6])
    check_layer(
        layer,
        lambda values, skip, **mode: layer(values, skip=skip, **mode),
        lambda values, *others: reference.feature_propagation(
            values, None, None, *others, training
        ),
        (random.normal(size=(2, 4)).astype(np.float32), cloud[1]),
        training,
        random,
    )


CONVOLUTIONS = pytest.mark.parametrize(
    "make",
    [
        lambda: layers.OEConv(4, radius=0.8),
        lambda: layers.PointSIFTUnit(4, radius=0.8),
        lambda: layers.PSConv(4, k=5),
        lambda: layers.NeighborMLP((4, 4, 4), k=5),
    ],
)


@CONVOLUTIONS
def test_without_features_the_coordinates_serve(cloud, make):
    layer = make()
    assert_allclose(layer(cloud[0]), layer(cloud[0], cloud[0]))


@both_modes
@pytest.mark.parametrize("activation", ["relu", "unit", "tanh"])
def test_psconv_at_some_points(backend, cloud, random, activation, training):
    layer, at = layers.PSConv(12, k=7, activation=activation), random.integers(60, size=(2, 9))
    indices = layer.search(cloud[0]).indices.numpy()

    def naive(xyz, features, weights):
        rows = reference.psconv(xyz, features, indices, weights, training, activation=activation)
        return reference.group(rows, at)

    check_layer(layer, partial(layer, at=at), naive, cloud, training, random)


@CONVOLUTIONS
def test_at_picks_rows_even_of_points_that_are_not_finite(backend, cloud, make):
    layer, padded = make(), np.insert(cloud[0], 0, np.nan, axis=1)
    at = np.array([[0, 5, 5], [60, 0, 1]])
    assert_allclose(layer(padded, at=at), reference.group(layer(padded).numpy(), at), atol=1e-5)


@CONVOLUTIONS
def test_offsets_stay_precise_at_map_coordinates(backend, cloud, make):
    layer, xyz, features = make(), cloud[0].astype(float), cloud[1]
    near = layer.search(xyz)
    assert_allclose(layer(xyz + 5e6, features, near), layer(xyz, features, near), 1e-4, 1e-4)


@CONVOLUTIONS
def test_a_point_that_is_not_finite_gets_zeros_and_changes_no_other(backend, cloud, make):
    layer, padded = make(), np.insert(cloud[0], 0, np.nan, axis=1)
    assert_allclose(layer(padded), np.insert(layer(cloud[0]), 0, 0, axis=1), 1e-4, 1e-4)


def test_a_point_that_is_not_finite_spoils_no_training(backend, cloud):
    xyz = np.insert(cloud[0], 0, np.nan, axis=1)
    convolutions = [layers.OEConv(4, 0.8), layers.PSConv(4), layers.PointSIFTUnit(4, 0.8)]
    down, top = layers.SetAbstraction(9, 0.8, 4, (4, 4, 4)), layers.GlobalAbstraction([4])
    up = layers.FeaturePropagation([4])
    with tf.GradientTape() as tape:
        centers, coarse = down(xyz, xyz, training=True)
        outputs = [layer(xyz, xyz, training=True) for layer in (*convolutions, top)]
        outputs.append(up(coarse, centers, xyz, xyz, training=True))
    weights = [weight for layer in (*convolutions, down, top, up) for weight in layer.weights]
    gradients = tape.gradient(outputs, [weight for weight in weights if weight.trainable])
    assert all(np.isfinite(array).all() for array in (*outputs, *weights, *gradients))
