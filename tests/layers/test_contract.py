"""What every layer promises, checked on one model that holds them all."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from clouds import lattice, line, sphere
from numpy.testing import assert_allclose, assert_array_equal
from support import op_types

from tfpoint import layers, ops


def all_layers():
    """Its outputs are one row for each input point, then one row for the cloud."""
    xyz = keras.Input((None, 3))
    octants = layers.OctantSearch(0.6, per_octant=3, select="nearest")(xyz)
    x = layers.OEConv(np.int64(8), radius=0.5)(xyz, None)
    x = layers.OEConv(6)(xyz, x, neighbors=octants)
    nearest = layers.NearestNeighbors(k=5)(xyz)
    x = layers.PSConv(6)(xyz, layers.NeighborMLP([4, 4, 6])(xyz, x, nearest), neighbors=nearest)
    x = layers.PointSIFTUnit(6, 0.6)(xyz, layers.PSConv(4, 3, False, degree=1)(xyz, x))
    few, down = layers.SetAbstraction(9, [0.4, 0.8], [3, 5], [[4], [4, 4, 4]])(xyz, x)
    down = layers.FeaturePropagation([6])(layers.GlobalAbstraction([5])(few, down), skip=down)
    x = layers.FeaturePropagation([6, 6])(down, few, xyz, x)
    centers = layers.Grouping()(xyz, layers.FarthestPointSampling(stride=4)(xyz))
    balls = layers.BallQuery(radius=0.5, k=4)(xyz, centers)
    coarse = layers.DenseUnit(5)(keras.ops.max(layers.Grouping()(x, balls.indices), axis=2))
    fine = layers.Interpolation()(coarse, centers, xyz)
    near = layers.Grouping()(fine, layers.NearestNeighbors(k=3)(xyz).indices)
    x = layers.BatchNormReLU()(keras.ops.mean(near, axis=2))
    return keras.Model(xyz, [x, layers.TopKPooling(k=2)(x)])


def test_saves_and_loads(tmp_path, random):
    model, xyz = all_layers(), sphere(random, 2, 50)
    model(xyz, training=True)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for ours, theirs, spec in zip(loaded(xyz), model(xyz), model.outputs, strict=True):
        assert_array_equal(ours, theirs)
        assert ours.shape.is_compatible_with(spec.shape)


@pytest.mark.parametrize("cloud", ["sphere", "lattice"])
def test_outputs_move_with_their_points(backend, random, cloud):
    model, xyz = all_layers(), sphere(random, 1, 256) if cloud == "sphere" else lattice(6)
    expected, pooled = model(xyz)
    assert np.ptp(expected, axis=1).max() > 0
    for order in (random.permutation(xyz.shape[1]), np.argsort(xyz[0, :, 2])):
        per_point, per_cloud = model(xyz[:, order])
        assert_allclose(per_point, expected.numpy()[:, order], atol=1e-5)
        assert_allclose(per_cloud, pooled, atol=1e-5)


def test_backends_agree(random):
    model, xyz = all_layers(), sphere(random, 2, 60)
    expected = model(xyz)[0]
    with ops.backend("portable"):
        assert not any(name.startswith("Tfpoint") for name in op_types(model, xyz))
        assert_allclose(model(xyz)[0], expected, atol=1e-5)


def test_the_layers_that_no_default_model_holds_compile_under_xla(random):
    xyz = keras.Input((None, 3))
    x = layers.PointSIFTUnit(4, 0.6)(xyz, layers.PSConv(4, 3, False, projections=2)(xyz))
    model, points = keras.Model(xyz, x), sphere(random, 2, 30)
    assert_allclose(tf.function(model, jit_compile=True)(points), model(points), atol=1e-4)


def test_under_xla_a_point_that_there_is_not_gets_nan():
    layer, xyz = layers.PSConv(4, k=2, degree=1), line(0, 1, 3)
    expected = layer(xyz)[0, 2]
    found = tf.function(lambda at: layer(xyz, at=at), jit_compile=True)(tf.constant([[2, 3]]))
    assert_allclose(found[0], [expected, [np.nan] * 4], atol=1e-5)


def test_xla_is_for_the_portable_backend(backend):
    assert layers.OEConv(4).supports_jit == (backend == "portable")


@pytest.mark.parametrize("name", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_geometry_in_float32(backend, policy, random, name):
    policy(name)
    found = layers.NearestNeighbors(k=3)(line(1, 1.0001, 1.0003), line(1.0003))
    assert_array_equal(found.indices, [[[2, 1, 0]]])
    model = all_layers()
    with tf.GradientTape() as tape:
        pooled = model(sphere(random, 2, 50), training=True)[1]
    assert pooled.dtype.name == name.removeprefix("mixed_")
    assert all(np.isfinite(grad).all() for grad in tape.gradient(pooled, model.trainable_weights))


@pytest.mark.parametrize("layer", [layers.OEConv, layers.PSConv])
def test_16_bit_weights(random, layer):
    y = layer(4, dtype="bfloat16")(sphere(random, 2, 30), training=True)
    assert y.dtype == tf.bfloat16
    assert np.isfinite(np.float32(y)).all()


def test_rounded_coordinates_are_refused(policy, random):
    class Wrapper(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.conv = layers.OEConv(4)

        def call(self, xyz):
            return self.conv(xyz)

    policy("mixed_float16")
    with pytest.raises(TypeError, match=r"arrived as float16.*autocast = False"):
        Wrapper()(sphere(random, 1, 9))
    mended = Wrapper()
    mended.autocast = False
    assert mended(sphere(random, 1, 9)).shape == (1, 9, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.OEConv(0), "filters must be a positive integer"),
        (lambda: layers.OEConv(8, num_neighbors=12), "multiple of 8; received 12"),
        (lambda: layers.OEConv(8, radius=0), "radius must be a positive"),
        (lambda: layers.OEConv(8)(keras.Input((9, 6))), r"xyz must have shape \[B, N, 3\]"),
        (lambda: layers.OEConv(8)(line(0, 1), line(0)), "as many clouds and points"),
        (lambda: layers.OEConv(8)(line(0), None, ops.knn(line(0), k=2)), "from OctantSearch"),
        (lambda: layers.PSConv(8)(line(0, 1), at=np.array([1])), r"at must have shape \[B, S\]"),
        (lambda: layers.PSConv(8)(line(0), at=np.zeros((2, 1), int)), "at must have as many"),
        (lambda: layers.PSConv(8, activation="gelu"), "activation must be one of"),
        (lambda: layers.PSConv(8, projections=0), "projections must be a positive"),
        (lambda: layers.SetAbstraction(8, [0.1, 0.2], 4, [[4], [4]]), "an entry for each radius"),
        (lambda: layers.FeaturePropagation([4])(line(0)), "with xyz and queries"),
        (lambda: layers.FarthestPointSampling(), "either num_samples or stride"),
        (lambda: layers.BatchNormReLU(momentum=1), "momentum must be below 1"),
    ],
)
def test_errors_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
