import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tfpoint import metrics


def test_both_accuracies_show_a_skewed_guess():
    truth, guess = np.repeat([0, 1], [95, 5]), np.zeros(100, int)
    assert float(metrics.OverallAccuracy(3)(truth, guess)) == 0.95
    assert float(metrics.MeanClassAccuracy(3)(truth[:, None], np.eye(3)[guess])) == 0.5


def test_a_part_absent_from_both_counts_as_one_and_padding_not_at_all():
    assert_allclose(metrics.InstanceMeanIoU([3, 2])([[0, 0, 1, 1]], [[0, 1, 1, 1]]), 13 / 18)
    padded = metrics.InstanceMeanIoU([3, 2])([[0, 0, 1, 1, -1], [-1] * 5], [[0, 1, 1, 1, 2]] * 2)
    assert_allclose(padded, 13 / 18)


def test_instance_and_class_means_differ():
    truth, predicted = [[0] * 5] * 3 + [[2] * 5], [[0] * 5] * 3 + [[2, 2, 3, 3, 3]]
    assert_allclose(metrics.InstanceMeanIoU([2, 2, 4])(truth, predicted), 0.8)
    assert_allclose(metrics.ClassMeanIoU([2, 2, 4])(truth, predicted), 0.6)
    assert_allclose(metrics.InstanceMeanIoU([2, 2])(truth, predicted, [0, 0, 1, 3]), 0.4)


def test_a_point_gets_the_best_part_of_its_own_category():
    scores = [[[0.9, 0.0, 0.02, 0.08], [1.0, 0.0, 0.0, 0.0]]]
    assert float(metrics.InstanceMeanIoU([2, 2])([[3, 2]], scores)) == 1


def test_miou_matches_the_protocol_written_naively(random):
    counts, firsts, categories = [4, 2, 3], [0, 4, 6], random.integers(3, size=12)
    scores, truth, ious = random.random((12, 7, 9)), [], []
    for category, shape_scores in zip(categories, scores, strict=True):
        parts = firsts[category] + np.arange(counts[category])
        truth.append(true := random.choice(parts, 7))
        found = parts[shape_scores[:, parts].argmax(1)]
        pairs = [(true == part, found == part) for part in parts]
        ious.append(np.mean([sum(a & b) / sum(a | b) if any(a | b) else 1 for a, b in pairs]))
    metric = metrics.InstanceMeanIoU(counts)
    for batch in (slice(5), slice(5, None)):
        metric.update_state(np.array(truth)[batch], scores[batch])
    assert_allclose(metric.result(), np.mean(ious))


@pytest.mark.parametrize(
    ("kinds", "argument", "shape"),
    [
        ((metrics.OverallAccuracy, metrics.MeanClassAccuracy), 5, (6,)),
        ((metrics.InstanceMeanIoU, metrics.ClassMeanIoU), [3, 2], (6, 7)),
    ],
)
def test_metrics_compile_and_are_saved(kinds, argument, shape, random, tmp_path):
    inputs, truth = random.random((*shape, 3)), random.integers(3, size=shape)
    model = keras.Sequential([keras.Input(inputs.shape[1:]), keras.layers.Dense(5, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=[k(argument) for k in kinds])
    model.fit(inputs, truth, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    found = loaded.evaluate(inputs, truth, batch_size=4, verbose=0)[1:]
    assert_allclose(found, [kind(argument)(truth, model(inputs)) for kind in kinds], rtol=1e-6)


def test_iou_without_categories_leaves_absent_labels_out():
    metric = metrics.LabelMeanIoU(4)
    metric.update_state([[0, 0, 1, 1, -1], [2] * 5, [-1] * 5], [[0, 1, 1, 1, 3], [2] * 5, [0] * 5])
    assert_allclose(metric.result(), ((1 / 2 + 2 / 3) / 2 + 1) / 2)
    assert_allclose(metric.class_means(), [1 / 2, 2 / 3, 1, 0])
    metric.reset_state()
    assert metric.result() == 0
