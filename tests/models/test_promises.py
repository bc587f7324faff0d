"""What all six models promise."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from clouds import lattice, sphere
from numpy.testing import assert_allclose, assert_array_equal
from small_models import SMALL, small_model
from support import op_types, run_python

import tfpoint

KINDS = [(family, task) for family in SMALL for task in ("Classifier", "Segmenter")]
each_kind = pytest.mark.parametrize("kind", KINDS, ids="".join)
each_family = pytest.mark.parametrize("family", SMALL)


def compiled(model, **options):
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


@functools.cache
def measured(kind):
    """Its statistics come from varied clouds, so that its logits tell clouds apart."""
    keras.utils.set_random_seed(1)
    random, model = np.random.default_rng(1), small_model(*kind, classifier_activation=None)
    model(sphere(random, 16, 100) * random.uniform(0.2, 1, (16, 1, 3)), training=True)
    return model


@pytest.fixture(params=KINDS, ids="".join)
def model(request):
    return measured(request.param)


def following(scores, rows):
    """What the scores become if the input's points are these rows."""
    return np.asarray(scores)[:, rows] if len(scores.shape) == 3 else scores


def spheres_and_squares(random, count, size=48, task="Classifier"):
    points, labels = sphere(random, count, size), np.arange(count) % 2
    points[1::2] = random.uniform(-1, 1, points[1::2].shape) * [1, 0, 1]
    return points, labels if task == "Classifier" else np.repeat(labels[:, None], size, axis=1)


@pytest.mark.parametrize("cloud", ["sphere", "lattice"])
def test_any_point_order(backend, model, random, cloud):
    points = sphere(random, 1, 256) if cloud == "sphere" else lattice(6)
    expected = model(points)
    for order in (random.permutation(points.shape[1]), np.argsort(points[0, :, 2])):
        assert_array_equal(model(points[:, order]), following(expected, order))


@each_kind
def test_extra_channels_count_in_any_order_of_coinciding_points(kind, random):
    points = np.concatenate([lattice(3).repeat(3, axis=1), random.normal(size=(1, 81, 2))], -1)
    # TensorFlow's softmax rounds the last few values of a tensor in another way.
    model = small_model(*kind, extra_channels=2, classifier_activation=None)
    order = random.permutation(81)
    expected = model(points)
    assert_array_equal(model(points[:, order]), following(expected, order))
    assert np.abs(model(points * [1, 1, 1, 3, 3]) - expected).max() > 0


def test_rest_of_the_batch_changes_nothing(model, random):
    points = sphere(random, 2, 100)[[0, 1, 0]]
    first, second = model.predict_on_batch(points), model.predict_on_batch(points)
    assert_allclose([*first[::2], *second[::2]], np.repeat(model(points[:1]), 4, axis=0), atol=1e-3)
    assert np.abs(first[0] - first[1]).max() > 0.01


def test_repeats_and_non_finite_points_change_nothing(model, random):
    points = sphere(random, 1, 90)
    padded = np.concatenate([[[[np.nan, 0, 0], [0, np.inf, 0]]], points[:, [3] * 50], points], 1)
    assert_allclose(following(model(padded), slice(52, None)), model(points), atol=1e-3)


def test_units_and_origin_change_little(model, random):
    points = sphere(random, 1, 300)
    assert np.median(np.abs(model(points * 1000 + 1000) - model(points))) < 0.01


@pytest.mark.parametrize("size", [1, 50])
def test_identical_points_give_finite_scores(backend, model, size):
    assert np.isfinite(model(np.full((1, size, 3), 0.3, np.float32))).all()


def test_backends_and_xla_agree(model, random):
    points = sphere(random, 2, 60)
    expected = model(points)
    assert "TfpointGroup" in op_types(model, points)
    with tfpoint.ops.backend("portable"):
        assert not any(name.startswith("Tfpoint") for name in op_types(model, points))
        assert_allclose(model(points), expected, atol=2e-3)
    if expected.ndim == 3:  # A segmenter holds every layer of its classifier, and compiles slowly.
        assert_allclose(tf.function(model, jit_compile=True)(points), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("offset", "message"),
    [(5e6, "from_clouds"), (1e12, "from_clouds"), (np.nan, "no finite point")],
)
def test_unusable_clouds_are_refused(random, offset, message):
    model = measured(KINDS[0])
    points = (sphere(random, 2, 30) + [[[0]], [[offset]]]).astype(np.float32)  # noqa: RUF005
    with pytest.raises(ValueError, match=message):
        model(points)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        model.predict(points, verbose=0)
    assert_array_equal(np.isnan(tf.function(model, jit_compile=True)(points)).any(1), [False, True])


def test_wrong_input_names_the_layout(model):
    with pytest.raises(ValueError, match=r"must have shape \[B, N, 3\]; received \[2, 3, 9\]"):
        model(np.zeros((2, 3, 9), np.float32))


@each_family
def test_the_category_counts_and_is_checked(family, random):
    model, points = (
        small_model(family, "Segmenter", num_categories=3),
        sphere(random, 1, 30)[[0, 0]],
    )
    first, second = model({"points": points, "category": np.uint8([[0], [2]])})
    assert np.abs(first - second).max() > 0
    with pytest.raises(ValueError, match="category must be from 0 to 2"):
        model({"points": points, "category": np.array([0, 3])})


@each_kind
def test_the_native_backend_keeps_keras_from_xla(kind):
    with pytest.warns(UserWarning, match="jit_compile"):
        assert not compiled(small_model(*kind), jit_compile=True).jit_compile


@pytest.mark.parametrize(
    ("kind", "sizes"), [(KINDS[1], {"widths": [8]}), (KINDS[2], {"num_stages": 1})], ids=str
)
def test_trains_under_xla(kind, sizes, random):
    with tfpoint.ops.backend("portable"):
        model = compiled(small_model(*kind, 2, dropout=0.0, **sizes), jit_compile=True)
        data = spheres_and_squares(random, 8, 24, kind[1])
        losses = model.fit(*data, epochs=5, verbose=0).history["loss"]
    assert model.jit_compile
    assert losses[-1] < losses[0] * 0.7


@pytest.mark.parametrize(
    ("kind", "count", "batch_size", "epochs"),
    [(kind, 40, 20, 8) for kind in KINDS]
    + [(KINDS[0], 33, 32, 10), (KINDS[0], 6, 32, 25), (KINDS[0], 20, 1, 8)],
    ids=str,
)
def test_short_training_evaluates_as_it_fitted(random, kind, count, batch_size, epochs):
    points, labels = spheres_and_squares(random, count, task=kind[1])
    model = compiled(small_model(*kind, 2, dropout=0.0))
    model.fit(points, labels, batch_size=batch_size, epochs=epochs, verbose=0)
    assert np.mean(np.argmax(model(points), axis=-1) == labels) >= 0.95


@pytest.mark.parametrize(
    ("kind", "name"),
    list(zip(KINDS, ["mixed_float16", "mixed_bfloat16"] * 3, strict=True)),
    ids=str,
)
def test_mixed_precision(policy, random, tmp_path, kind, name):
    policy(name)
    model = compiled(small_model(*kind, 2), run_eagerly=True)
    points, labels = spheres_and_squares(random, 4, task=kind[1])
    assert np.isfinite(model.train_on_batch(points, labels)).all()
    with pytest.raises(TypeError, match="arrived as"):
        model(tf.cast(points, name.removeprefix("mixed_")))
    policy("float32")
    model.save(tmp_path / "model.keras")
    assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(points), model(points))
    assert keras.config.dtype_policy().name == "float32"


def test_load_in_a_process_that_only_imports_the_package(random, tmp_path):
    points = sphere(random, 2, 40)
    np.save(tmp_path / "points.npy", points)
    for number, kind in enumerate(KINDS):
        measured(kind).save(tmp_path / f"{number}.keras")
    script = (
        "import keras, numpy as np, tfpoint\n"
        f"models = [keras.saving.load_model(f'{{n}}.keras') for n in range({len(KINDS)})]\n"
        "np.savez('scores.npz', *(model(np.load('points.npy')) for model in models))"
    )
    result = run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for kind, scores in zip(KINDS, np.load(tmp_path / "scores.npz").values(), strict=True):
        assert_array_equal(scores, measured(kind)(points))
