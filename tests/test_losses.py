import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tfpoint import data
from tfpoint.training import find_recipe
from tfpoint.training.losses import batch_loss, class_weights, mean_loss


def test_class_weights_even_out_a_skewed_split():
    split = data.Split(np.zeros((100, 1, 3)), np.repeat([0, 1], [95, 5]))
    recipe = dataclasses.replace(
        find_recipe("modern", "oecnn", "classification"), class_weights="balanced"
    )
    weights = class_weights(split, 2, recipe)
    assert_allclose(weights * [95, 5], [50, 50], rtol=1e-6)
    loss = mean_loss(np.array([1, -1]), np.zeros((2, 2), np.float32), 0.2, weights)
    assert_allclose(loss, 10 * np.log(2), rtol=1e-6)


@pytest.mark.parametrize("part_counts", [(2, 3), None])
@pytest.mark.parametrize("share", [0.05, 1.0])
def test_other_categories_parts_count_by_their_share(part_counts, share):
    logits = tf.constant(np.random.default_rng(0).normal(0, 3, (2, 3, 5)), tf.float32)
    labels, inputs = np.array([[0, 1, -1], [4, 2, 3]]), {"category": tf.constant([0, 1])}
    recipe = dataclasses.replace(
        find_recipe("modern", "psnet", "segmentation"), category_weight=share
    )
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = batch_loss(part_counts, recipe, inputs, labels, logits)

    odds, counted = np.exp(logits.numpy()), labels >= 0
    own = np.array([[[1, 1, 0, 0, 0]], [[0, 0, 1, 1, 1]]]) if part_counts else 1
    overall, within = (each / each.sum(-1, keepdims=True) for each in (odds, odds * own))
    truth = np.eye(5, dtype=bool)[labels] & counted[..., None]
    losses = -share * np.log(overall[truth]) - (1 - share) * np.log(within[truth])
    slopes = (share * overall + (1 - share) * within - truth) * counted[..., None]
    assert_allclose(loss, losses.mean(), rtol=1e-5)
    assert_allclose(tape.gradient(loss, logits), slopes / counted.sum(), atol=1e-6)
