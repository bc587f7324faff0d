import numpy as np
import pytest
import tensorflow as tf
from clouds import sphere
from numpy.testing import assert_allclose, assert_array_equal

from tfpoint import data


@pytest.fixture
def split(random):
    return data.Split(sphere(random, 33, 20), np.arange(33, dtype=np.int32))


def read(dataset):
    return [np.concatenate(part) for part in zip(*dataset, strict=True)]


def test_epochs_differ_and_a_seed_repeats_them(split):
    def two_epochs(seed):
        dataset = data.training_batches(split, 8, data.Augmentation(jitter=0.01), seed=seed)
        return read(dataset), read(dataset)

    (points, labels), (later_points, later_labels) = two_epochs(0)
    assert len(set(labels)) == 32
    assert not np.array_equal(labels, later_labels)
    assert_allclose(np.std(points - split.points[labels]), 0.01, rtol=0.1)
    assert_array_equal(two_epochs(0)[1][0], later_points)
    assert not np.array_equal(two_epochs(1)[0][1], labels)


def test_no_batch_is_short_and_a_small_split_is_one_batch(split):
    assert [len(labels) for _, labels in data.training_batches(split, 32)] == [32]
    assert [len(labels) for _, labels in data.training_batches(split.subset(np.arange(6)), 32)] == [
        6
    ]


def test_evaluation_holds_every_cloud_once(split):
    points, labels = read(data.evaluation_batches(split, 4))
    assert_array_equal(points, split.points)
    assert_array_equal(labels, split.labels)


def augmented(points, **options):
    return data.Augmentation(**options)(tf.constant(points), tf.constant([1, 2]))[0].numpy()


def test_rotation_is_about_the_up_axis(split):
    turned = augmented(split.points, rotate=True)
    assert_array_equal(turned[..., 1], split.points[..., 1])
    assert_allclose(np.linalg.det(turned[:, :3]), np.linalg.det(split.points[:, :3]), atol=1e-5)
    assert np.abs(turned - split.points).mean() > 0.2


def test_stretch_has_one_factor_for_each_axis(split):
    factors = augmented(split.points, stretch=1.5) / split.points
    assert np.ptp(factors, axis=1).max() < 1e-5
    assert 1 / 1.5 <= factors.min() < 0.75 < 1.3 < factors.max() <= 1.5


def test_dropout_leaves_copies_of_the_first_point(split):
    thinned = augmented(split.points, dropout=0.875)
    dropped = (thinned != split.points).any(-1)
    assert 0.25 < dropped.mean() < 0.6
    assert (thinned == split.points[:, :1]).all(-1)[dropped].all()


def test_normals_stay_perpendicular_and_colours_stay(split, random):
    normals = np.cross(split.points[:, 1] - split.points[:, 0], [1, 2, 3])[:, None].repeat(20, 1)
    points = np.concatenate([split.points, normals, random.random((33, 20, 3))], -1, dtype="f")
    change = data.Augmentation(stretch=2, mirror=True, rotate=True, tilt=0.2)
    changed = change(tf.constant(points), tf.constant([1, 2]), normals=True)[0].numpy()
    edges, turned = changed[:, 1, :3] - changed[:, 0, :3], changed[:, 0, 3:6]
    assert_allclose(np.sum(edges * turned, -1), 0, atol=1e-5)
    assert_allclose(np.linalg.norm(turned, axis=-1), 1, atol=1e-5)
    assert_array_equal(changed[..., 6:], points[..., 6:])


def test_occasional_jitter_leaves_half_of_the_clouds_exact():
    deviations = augmented(np.zeros((1000, 300, 3), "f"), occasional_jitter=0.02).std(axis=(1, 2))
    assert_allclose(np.mean(deviations == 0), 0.5, atol=0.05)
    quartiles = np.quantile(deviations[deviations > 0], [0.25, 0.5, 0.75, 1])
    assert_allclose(quartiles, [0.005, 0.01, 0.015, 0.02], atol=0.002)


def test_a_numbered_epoch_is_the_same_wherever_the_reading_starts(split):
    def points(epochs):
        return read(data.training_batches(split, 8, data.Augmentation(jitter=1), epochs=epochs))[0]

    first, second = np.split(points(range(1, 3)), 2)
    assert_array_equal(points(range(2, 3)), second)
    assert not np.array_equal(first, second)


def test_workers_read_disjoint_shares_a_piece_at_a_time(split):
    class Watched:
        shape = split.points.shape

        def __getitem__(self, rows):
            reads.append(len(rows))
            return split.points[rows]

    reads, watched = [], data.Split(Watched(), split.labels)
    first, second = (
        read(data.training_batches(watched, 8, epochs=range(1), context=context))[1]
        for context in (tf.distribute.InputContext(2, worker, 2) for worker in (0, 1))
    )
    assert (len(first), len({*first, *second})) == (16, 32)
    assert reads == [4] * 8


@pytest.mark.parametrize("dropout", [0, 0.875])
def test_parts_follow_their_points_and_padding_is_never_drawn(split, dropout):
    points = split.points.copy()
    points[0, 5:] = np.nan
    parts = np.where(np.isnan(points[..., 0]), -1, points[..., 0] > 0)
    (inputs, drawn), (later, _) = data.training_batches(
        data.Split(points, split.labels, parts),
        33,
        data.Augmentation(dropout=dropout),
        num_points=8,
        epochs=range(2),
    ).as_numpy_iterator()
    assert np.isfinite(inputs["points"]).all()
    whole = inputs["category"] != split.labels[0]
    assert_array_equal(drawn[whole], inputs["points"][whole, :, 0] > 0)
    assert drawn.min() == 0
    samples = [batch["points"][np.argsort(batch["category"])] for batch in (inputs, later)]
    assert set(samples[0][1, :, 0]) != set(samples[1][1, :, 0])
    if not dropout:
        assert {*points[0, :5, 0]} <= {*samples[0][0, :, 0]}
        assert len(np.unique(samples[0][1], axis=0)) == 8


def test_validation_is_stratified_and_apart():
    labels = np.repeat([0, 1, 2], [95, 5, 1])
    rest, held = data.Split(np.arange(101.0), labels).hold_out(0.05, seed=0)
    assert_array_equal(np.bincount(held.labels), [5, 1])
    assert_array_equal(np.sort(np.r_[rest.points, held.points]), np.arange(101))


def test_generated_shapes_are_seeded_and_their_splits_differ():
    first, again = (data.generate_shapes(64, train_per_class=2, test_per_class=2) for _ in range(2))
    assert_array_equal(first.train.points, again.train.points)
    assert first.train.points.shape == (2 * len(first.class_names), 64, 3)
    assert np.abs(first.train.points - first.test.points).mean() > 0.1
    assert np.linalg.norm(first.train.points, axis=-1).max() < 1.05
