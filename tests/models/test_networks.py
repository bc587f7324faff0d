"""The networks are the papers', and each study's variant works."""

import itertools

import keras
import numpy as np
import pytest
import reference
from clouds import sphere
from numpy.testing import assert_allclose, assert_array_equal
from small_models import small_model

from tfpoint import layers, models
from tfpoint.layers.psconv import ACTIVATIONS


def unit_weights(*widths):
    """Of units in a row: a kernel and four vectors each."""
    return sum((inputs + 4) * outputs for inputs, outputs in itertools.pairwise(widths))


def psnet_stage(inputs, width):
    psconv = 4 * 10 + unit_weights(30, width) + unit_weights(16 * width, width)
    return unit_weights(3 + inputs, width // 2, width // 2, width) + 4 * psconv


def test_sizes_are_the_papers():
    psnet = psnet_stage(3, 64) + psnet_stage(256, 128) + unit_weights(515, 256, 512, 1024)
    pointnet = unit_weights(3, 64, 64, 128) + unit_weights(131, 128, 128, 256)
    pointnet += unit_weights(259, 256, 512, 1024)
    head = unit_weights(1024, 512, 256) + 257 * 40
    psnet_up = unit_weights(1024 + 16 + 512, 256, 256) + unit_weights(512, 256, 128)
    psnet_up += unit_weights(131, 128, 128, 512, 256, 128) + 129 * 50
    pointnet_up = unit_weights(1024 + 256, 256, 256) + unit_weights(384, 256, 128)
    pointnet_up += unit_weights(131, 128, 128, 128, 128) + 129 * 50
    oecnn = 1_961_736 - unit_weights(4 * 480, 512, 256) - 257 * 40
    third_slots = sum((3 + c) * e for c, e in [(3, 32), (32, 64), (64, 128), (128, 256)])
    oecnn_up = unit_weights(1456, 256, 256, 128) + 129 * 50
    assert models.OECNNClassifier(40).count_params() == 1_961_736
    assert models.OECNNSegmenter(50, 16).count_params() == oecnn + third_slots + oecnn_up
    assert models.PSNetClassifier(40).count_params() == psnet + head
    assert models.PSNetSegmenter(50, 16).count_params() == psnet + psnet_up
    assert models.PointNet2Classifier(40).count_params() == pointnet + head
    assert models.PointNet2Segmenter(50).count_params() == pointnet + pointnet_up


def measured_classifier(family, random, **settings):
    """A model with useful statistics, raw points, and those points as the model sees them."""
    model = small_model(family, "Classifier", classifier_activation=None, **settings)
    model(sphere(random, 16, 100) * random.uniform(0.2, 1, (16, 1, 3)), training=True)
    points = sphere(random, 2, 70) * np.float32([3, 2, 1]) + 4
    xyz = points - points.mean(1, keepdims=True, dtype=float)
    xyz = np.round(xyz / np.linalg.norm(xyz, axis=-1).max(1)[:, None, None] * 2**16) / 2**16
    return model, points, xyz.astype(np.float32)


def weights(model, name):
    return model.get_layer(name).get_weights()


def naive_head(model, x):
    x = reference.units(x, weights(model, "head512") + weights(model, "head256"), False)
    kernel, bias = weights(model, "predictions")
    return x @ kernel + bias


def test_oecnn(backend, random):
    model, points, xyz = measured_classifier("OECNN", random)
    indices = layers.OctantSearch(0.5, 2)(xyz).indices.numpy()
    x, outputs = xyz, []
    for name in ("conv1", "conv2"):
        outputs.append(x := reference.oeconv(xyz, x, indices, weights(model, name), False))
    x = reference.top_k_pool(np.concatenate(outputs, -1), 4).reshape(2, -1)
    assert_allclose(model(points), naive_head(model, x), atol=2e-3)


def test_psnet(backend, random):
    model, points, xyz = measured_classifier("PSNet", random, convs_per_stage=2)
    x = xyz
    for stage in (1, 2):
        if stage == 2:
            kept = layers.FarthestPointSampling(18)(xyz).numpy()
            xyz, x = reference.group(xyz, kept), reference.group(x, kept)
        indices, outputs = reference.knn(xyz, k=6)[0], []
        x = reference.pooled_mlp(xyz, x, xyz, indices, weights(model, f"mlp{stage}"), False)
        for name in (f"conv{stage}_1", f"conv{stage}_2"):
            outputs.append(x := reference.psconv(xyz, x, indices, weights(model, name), False))
        x = np.concatenate(outputs, -1)
    x = reference.global_abstraction(xyz, x, weights(model, "global_features"), False)
    assert_allclose(model(points), naive_head(model, x), atol=2e-3)


def test_center_fills_every_slot(random):
    search = models.OECNNClassifier(2, widths=[4], operator="center").get_layer("octants1")
    found = search(sphere(random, 1, 40) * 1e-4).indices
    assert_array_equal(found, np.broadcast_to(np.arange(40)[:, None, None], found.shape))


VARIANTS = [
    *(
        ("OECNN", task, {"operator": name})
        for task in ("Classifier", "Segmenter")
        for name in ("pointsift", "center")
    ),
    ("OECNN", "Classifier", {"top_k": 1, "widths": [32]}),
    ("OECNN", "Classifier", {"radius": [0.3, 0.6], "num_neighbors": [8, 32]}),
    ("PSNet", "Classifier", {"num_stages": 1, "projections": None}),
    *(
        ("PSNet", "Classifier", {"num_stages": 1, "degree": 1, "activation": name})
        for name in ACTIVATIONS
    ),
    ("PSNet", "Classifier", {"num_stages": 1, "separable": False, "convs_per_stage": 1}),
    ("PSNet", "Classifier", {"num_stages": 3, "convs_per_stage": 1}),
    ("PSNet", "Segmenter", {"num_stages": 1}),
    ("PSNet", "Segmenter", {"num_stages": 3, "convs_per_stage": 1}),
    ("PointNet2", "Classifier", {"multi_scale": True}),
    ("PointNet2", "Segmenter", {"multi_scale": True}),
]


@pytest.mark.parametrize(("family", "task", "settings"), VARIANTS, ids=str)
def test_variants_train_save_and_load(random, tmp_path, family, task, settings):
    model, points = small_model(family, task, np.int64(2), **settings), sphere(random, 4, 70)
    labels = random.integers(2, size=(4,) if task == "Classifier" else (4, 70))
    before = [weight.numpy() for weight in model.trainable_weights]
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy", run_eagerly=True)
    assert np.isfinite(model.train_on_batch(points, labels))
    assert all(
        (old != new.numpy()).any() for old, new in zip(before, model.trainable_weights, strict=True)
    )
    model.save(tmp_path / "model.keras")
    assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(points), model(points))


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("OECNN", {"operator": "other"}, "operator must be one of"),
        ("OECNN", {"radius": [0.1]}, "radius must be one value or 2"),
        ("OECNN", {"widths": 8}, "widths must be a list"),
        ("PSNet", {"separable": "no"}, "separable must be true or false"),
        ("PSNet", {"num_stages": 9}, "num_stages must be one of"),
        ("PointNet2", {"num_samples": [8]}, "num_samples must be two numbers"),
    ],
)
def test_errors_name_the_setting(family, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small_model(family, "Classifier", **settings)
