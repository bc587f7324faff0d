import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import awkward_clouds, line, sphere
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_neighbors, check_gradients

from tfpoint import ops
from tfpoint.ops.portable import searches

SEARCHES = {
    "knn": {"k": 5},
    "ball_query": {"radius": 0.6, "k": 5},
    "octant_search": {"radius": 0.8, "per_octant": 2},
}


def assert_row(found, indices, count):
    assert_array_equal(found.indices, [[indices]])
    assert_array_equal(found.counts, [[count]])


def test_knn_fills_with_the_nearest(kernels):
    assert_row(ops.knn(line(5, 1, 2), line(0), k=5), [1, 2, 0, 1, 1], 3)
    assert_row(ops.knn(line(np.nan, 1, np.inf, 2), line(0), k=3), [1, 3, 1], 2)


def test_knn_counts_points_whose_distance_overflows(kernels):
    assert_row(ops.knn(line(np.nan, 1e30, 1), line(0), k=3), [2, 1, 2], 2)


def test_ball_takes_the_first_and_leaves_out_the_boundary(kernels):
    cloud = line(1, 0.9, 0.5, 0.1)
    assert_row(ops.ball_query(cloud, line(0), radius=1, k=2), [1, 2], 2)
    assert_row(ops.ball_query(cloud, line(0), radius=1, k=5), [1, 2, 3, 1, 1], 3)
    assert_row(ops.ball_query(cloud, line(100), radius=1, k=2), [0, 0], 0)


@pytest.mark.parametrize(("select", "chosen"), [("first", 0), ("nearest", 1)])
def test_octants_of_a_diagonal(kernels, select, chosen):
    found = ops.octant_search(
        [[[0, 0, 0], [1, 1, 1], [2, 2, 2]]], radius=10, per_octant=1, select=select
    )
    assert_array_equal(found.indices[0, 2, :, 0], [chosen] + [2] * 7)
    assert_array_equal(found.counts[0, 2], [1] + [0] * 7)


@pytest.mark.parametrize(
    ("size", "k"), [(1, 1), (3, 7), (33, 16), (130, 3), (300, 40), (450, 120), (260, 260)]
)
def test_knn_and_ball_match_reference(kernels, random, size, k):
    xyz, lengths = awkward_clouds(random, size)
    queries, query_lengths = awkward_clouds(random, 21)
    against_others = {"queries": queries, "query_lengths": query_lengths[::-1]}
    for options in ({}, against_others):
        options = {**options, "k": k, "lengths": lengths}
        assert_same_neighbors(ops.knn(xyz, **options), reference.knn(xyz, **options))
        options["radius"] = 0.3
        assert_same_neighbors(ops.ball_query(xyz, **options), reference.ball_query(xyz, **options))


def test_knn_among_many_ties(kernels):
    xyz = np.zeros((1, 500, 3), np.float32)
    assert_array_equal(ops.knn(xyz, k=4).indices[0], [[0, 1, 2, 3]] * 500)


@pytest.mark.parametrize("select", ["first", "nearest"])
@pytest.mark.parametrize(
    ("size", "per_octant", "radius"), [(1, 1, 1), (5, 9, 1), (70, 3, 0.3), (300, 2, 0.6)]
)
def test_octants_match_reference(kernels, random, size, per_octant, radius, select):
    xyz, lengths = awkward_clouds(random, size)
    options = {"radius": radius, "per_octant": per_octant, "select": select, "lengths": lengths}
    assert_same_neighbors(
        ops.octant_search(xyz, **options), reference.octant_search(xyz, **options)
    )


@pytest.mark.parametrize("name", SEARCHES)
def test_portable_chunks_join_up(monkeypatch, random, name):
    monkeypatch.setattr(searches, "CHUNK_PAIRS", 1000)
    xyz, lengths = awkward_clouds(random, 37)
    with ops.backend("portable"):
        found = getattr(ops, name)(xyz, lengths=lengths, **SEARCHES[name])
    assert_same_neighbors(found, getattr(reference, name)(xyz, lengths=lengths, **SEARCHES[name]))


@pytest.mark.parametrize("padding", [[], [np.nan], [0, 0]])
def test_map_coordinates_keep_their_precision(backend, padding):
    xyz = line(5e6, 5e6 + 0.01, 5e6 + 0.03, *padding, dtype=float)
    found = ops.knn(
        xyz, line(5e6 + 0.028, dtype=float), k=3, lengths=[3] if padding == [0, 0] else None
    )
    assert_array_equal(found.indices, [[[2, 1, 0]]])
    assert_allclose(found.squared_distances, [[[0.002**2, 0.018**2, 0.028**2]]], rtol=1e-4)


def test_float64_near_the_origin_gives_what_float32_gives(backend, random):
    xyz = random.random((2, 40, 3))
    assert_same_neighbors(ops.knn(xyz, k=4), reference.knn(xyz.astype(np.float32), k=4))


def test_distances_do_not_cancel(backend):
    found = ops.ball_query(line(1000, 1000.0625, 1000.125), radius=0.05, k=2)
    assert_array_equal(found.indices, [[[0, 0], [1, 1], [2, 2]]])
    assert_array_equal(found.squared_distances, np.zeros((1, 3, 2)))


def test_views_equal_their_copies(backend, random):
    view = random.normal(size=(2, 3, 60)).astype(np.float32).transpose(0, 2, 1)[:, ::2]
    assert_same_neighbors(ops.knn(view, k=3), reference.knn(view.copy(), k=3))


@pytest.mark.parametrize("filler", [0, 1e9, np.nan])
@pytest.mark.parametrize("name", SEARCHES)
def test_padding_and_batch_change_nothing(backend, random, name, filler):
    batch = sphere(random, 2, 500)
    batch[0, 100:] = filler
    search = getattr(ops, name)
    alone, together = (
        search(batch[:1, :100], **SEARCHES[name]),
        search(batch, lengths=[100, 500], **SEARCHES[name]),
    )
    assert_same_neighbors(alone, [field[:1, :100] for field in together])


def test_no_clouds_and_no_queries(backend):
    assert ops.knn(np.zeros((0, 4, 3)), k=2).indices.shape == (0, 4, 2)
    assert ops.knn(np.zeros((2, 4, 3)), np.zeros((2, 0, 3)), k=2).indices.shape == (2, 0, 2)


@pytest.mark.parametrize("name", SEARCHES)
def test_distance_gradients(backend, random, name):
    inputs = [sphere(random, 2, 20)] + [sphere(random, 2, 7)] * (name != "octant_search")
    options = {**SEARCHES[name], "lengths": [20, 11]}
    check_gradients(
        lambda *clouds: getattr(ops, name)(*clouds, **options).squared_distances,
        lambda *clouds: getattr(reference, name)(*clouds, **options)[2],
        inputs,
        random,
    )


@pytest.mark.parametrize("name", SEARCHES)
def test_padding_gets_no_gradient(backend, name):
    xyz = tf.constant(line(np.nan, 0, 0.5, np.inf))
    with tf.GradientTape() as tape:
        tape.watch(xyz)
        distances = getattr(ops, name)(xyz, **SEARCHES[name]).squared_distances
    pairs = np.count_nonzero(distances)
    assert pairs >= 2
    assert_array_equal(tape.gradient(distances, xyz), line(0, -pairs, pairs, 0))
