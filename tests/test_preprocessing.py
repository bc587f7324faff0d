import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from tfpoint.preprocessing import label_points, normalize, sample

SAMPLE = 16


def by_sample(samples, _):
    """Like a network's, each answer depends on the whole sample."""
    return tf.nn.softmax(samples - tf.reduce_mean(samples, axis=1, keepdims=True))


def label(clouds, lengths=None, score=by_sample):
    return label_points(score, normalize(tf.constant(np.asarray(clouds)), lengths), SAMPLE)


@pytest.mark.parametrize(("size", "samples"), [(1, 1), (5, 1), (16, 1), (40, 3), (200, 4)])
def test_sampled_points_get_their_own_answer_and_others_the_nearest(backend, random, size, samples):
    def own_number(points, _):
        seen.append(np.int32(points[..., 3]))
        return tf.one_hot(seen[0], size)

    seen, xyz = [], random.normal(size=(size, 3))
    [labels], _ = label([np.c_[xyz, np.arange(size)]], score=own_number)
    sampled = np.unique(seen[0])
    assert (len(seen[0]), len(sampled)) == (samples, min(size, 4 * SAMPLE))
    assert {len(set(sample)) for sample in seen[0]} == {min(size, SAMPLE)}
    distances = np.linalg.norm(xyz[:, None] - xyz[sampled], axis=-1)
    assert_array_equal(labels, sampled[distances.argmin(1)])


@pytest.mark.parametrize("size", [40, 216])
def test_order_bad_points_padding_and_the_batch_do_not_matter(backend, random, size):
    lattice = np.indices((6, 6, 6)).reshape(3, -1).T[:size] * 1.0
    alone = label([lattice])
    order, batch = random.permutation(size), random.normal(size=(3, 300, 3))
    batch[0, :size], batch[0, size], batch[1] = lattice[order], [0, np.inf, 0], np.nan
    traced = tf.function(
        lambda raw, lengths: label_points(by_sample, normalize(raw, lengths), SAMPLE),
        [tf.TensorSpec([None, None, 3], tf.float64), tf.TensorSpec([None], tf.int32)],
        autograph=False,
    )
    labels, confidence = (part.numpy() for part in traced(batch, [size + 1, 300, 300]))
    assert_array_equal(labels[0, :size], alone.labels.numpy()[0, order])
    np.testing.assert_allclose(confidence[0, :size], alone.confidence.numpy()[0, order], 1e-5)
    assert {*labels[0, size:], *labels[1]} == {-1}
    assert {*confidence[0, size:], *confidence[1]} == {0}
    assert labels[2].min() >= 0


def test_a_sparse_cloud_keeps_its_points_and_is_filled_in_between(random):
    flat = random.uniform(-1, 1, (1, 40, 3)) * [1, 0, 1]
    cloud = normalize(tf.constant(flat), None)
    [points], [rows] = (part.numpy() for part in sample(cloud, 400))
    assert_array_equal(points[:40], cloud.points[0].numpy()[rows[:40]])
    assert (len(np.unique(points, axis=0)), np.ptp(points[:, 1])) == (400, 0)
    assert np.linalg.norm(points - points[np.arange(400) % 40], axis=1).mean() < 0.3
