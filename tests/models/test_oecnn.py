import keras
import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import lattice, sphere
from numpy.testing import assert_allclose, assert_array_equal
from support import op_types, run_python

import tfpoint
from tfpoint.models import OECNNClassifier


def small(num_classes=5, **options):
    return OECNNClassifier(num_classes, **{"widths": (8, 16), "radius": 0.5, **options})


def compiled(model, **options):
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


@pytest.fixture(scope="module")
def model():
    """Its statistics come from varied clouds, so that its logits tell clouds apart."""
    random, model = np.random.default_rng(1), small(classifier_activation=None)
    model(sphere(random, 16, 100) * random.uniform(0.2, 1, (16, 1, 3)), training=True)
    return model


def spheres_and_squares(random, count, size=48):
    points, labels = sphere(random, count, size), np.arange(count) % 2
    points[1::2] = random.uniform(-1, 1, points[1::2].shape) * [1, 0, 1]
    return points, labels


def test_defaults_are_the_papers(random):
    model = OECNNClassifier(num_classes=40)
    assert model.count_params() == 1_961_736
    assert_allclose(np.sum(model(sphere(random, 2, 20)), axis=1), 1, rtol=1e-5)


def test_equals_the_papers_network(backend, model, random):
    points = sphere(random, 2, 70) * np.float32([3, 2, 1]) + 4
    xyz = points - points.mean(1, keepdims=True, dtype=float)
    xyz = np.round(xyz / np.linalg.norm(xyz, axis=-1).max(1)[:, None, None] * 2**16) / 2**16
    indices = model.get_layer("octants")(xyz.astype(np.float32)).indices.numpy()
    x, outputs = xyz, []
    for name in ("oeconv1", "oeconv2"):
        outputs.append(
            x := reference.oeconv(xyz, x, indices, model.get_layer(name).get_weights(), False)
        )
    x = reference.top_k_pool(np.concatenate(outputs, -1), 4).reshape(2, -1)
    for name in ("head1", "head2"):
        x = reference.dense_unit(x, model.get_layer(name).get_weights(), False)
    kernel, bias = model.get_layer("predictions").get_weights()
    assert_allclose(model(points), x @ kernel + bias, atol=2e-3)


@pytest.mark.parametrize("cloud", ["sphere", "lattice"])
def test_any_point_order(backend, model, random, cloud):
    points = sphere(random, 1, 256) if cloud == "sphere" else lattice(6)
    for order in (random.permutation(points.shape[1]), np.argsort(points[0, :, 2])):
        assert_array_equal(model(points[:, order]), model(points))


def test_any_order_of_coinciding_points_with_other_channels(random):
    points = np.concatenate([lattice(3).repeat(3, axis=1), random.normal(size=(1, 81, 2))], -1)
    model = small(extra_channels=2, radius=0.9)
    assert_array_equal(model(random.permutation(points, axis=1)), model(points))


def test_rest_of_the_batch_changes_nothing(model, random):
    points = sphere(random, 2, 100)[[0, 1, 0]]
    first, second = model.predict(points, verbose=0), model.predict(points, verbose=0)
    assert_allclose([*first[::2], *second[::2]], np.repeat(model(points[:1]), 4, axis=0), atol=1e-4)
    assert np.abs(first[0] - first[1]).max() > 0.01


def test_repeats_and_non_finite_points_change_nothing(backend, model, random):
    points = sphere(random, 1, 90)
    padded = np.concatenate([[[[np.nan, 0, 0], [0, np.inf, 0]]], points[:, [3] * 50], points], 1)
    assert_allclose(model(padded), model(points), atol=1e-4)


def test_units_and_origin_change_little(model, random):
    points = sphere(random, 1, 300)
    assert_allclose(model(points * 1000 + 1000), model(points), atol=0.01)


@pytest.mark.parametrize("size", [1, 3, 50])
def test_identical_points_give_finite_scores(backend, model, size):
    assert np.isfinite(model(np.full((1, size, 3), 0.3, np.float32))).all()


@pytest.mark.parametrize(
    ("offset", "message"),
    [(5e6, "from_clouds"), (1e12, "from_clouds"), (np.nan, "no finite point")],
)
def test_unusable_clouds_are_refused(model, random, offset, message):
    points = (sphere(random, 2, 30) + [[[0]], [[offset]]]).astype(np.float32)  # noqa: RUF005
    with pytest.raises(ValueError, match=message):
        model(points)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        model.predict(points, verbose=0)
    assert_array_equal(np.isnan(tf.function(model, jit_compile=True)(points)).any(1), [False, True])


def test_wrong_input_names_the_layout(model):
    with pytest.raises(
        ValueError, match=r"points must have shape \[B, N, 3\]; received \[2, 3, 9\]"
    ):
        model(np.zeros((2, 3, 9), np.float32))


def test_default_fit_runs_native_ops(model, random):
    found = op_types(lambda points: model(points, training=True), sphere(random, 2, 9))
    assert {"TfpointOctantSearch", "TfpointTopKPool"} <= found
    with pytest.warns(UserWarning, match="jit_compile"):
        assert not compiled(small(), jit_compile=True).jit_compile


def test_trains_under_xla(random):
    with tfpoint.ops.backend("portable"):
        model = compiled(small(2, dropout=0.0), jit_compile=True)
        losses = model.fit(*spheres_and_squares(random, 8, 24), epochs=5, verbose=0).history["loss"]
    assert model.jit_compile
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    ("count", "batch_size", "epochs"), [(40, 32, 10), (33, 32, 10), (6, 32, 25), (20, 1, 8)]
)
def test_short_training_evaluates_as_it_fitted(random, count, batch_size, epochs):
    points, labels = spheres_and_squares(random, count)
    model = compiled(small(2))
    model.fit(points, labels, batch_size=batch_size, epochs=epochs, verbose=0)
    assert model.evaluate(points, labels, verbose=0)[1] >= 0.95


@pytest.mark.parametrize("cpu_backend", ["native"], indirect=True)
def test_one_seed_gives_one_model(cpu_backend, random):
    points, labels = spheres_and_squares(random, 16, 300)

    def train():
        keras.utils.set_random_seed(3)
        model = compiled(small(2))
        model.fit(points, labels, batch_size=8, epochs=2, verbose=0)
        return np.concatenate([weight.ravel() for weight in model.get_weights()])

    assert_array_equal(train(), train())


@pytest.mark.parametrize("name", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy, random, tmp_path, name):
    policy(name)
    model, (points, labels) = compiled(small(2)), spheres_and_squares(random, 4)
    assert np.isfinite(model.train_on_batch(points, labels)).all()
    with pytest.raises(TypeError, match="arrived as"):
        model(tf.cast(points, name.removeprefix("mixed_")))
    policy("float32")
    model.save(tmp_path / "model.keras")
    assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(points), model(points))
    assert keras.config.dtype_policy().name == "float32"


def test_loads_in_a_process_that_only_imports_the_package(random, tmp_path):
    model, (points, labels) = compiled(small(np.int64(2))), spheres_and_squares(random, 4)
    model.train_on_batch(points, labels)
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "points.npy", points)
    script = (
        "import keras, numpy as np, tfpoint\n"
        "np.save('scores.npy', keras.saving.load_model('model.keras')(np.load('points.npy')))"
    )
    result = run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert_array_equal(np.load(tmp_path / "scores.npy"), model(points))
