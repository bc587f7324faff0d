import numpy as np
import pytest
import reference
from clouds import lattice, line, sphere
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_neighbors

from tfpoint import layers


def test_without_ties_layers_find_what_the_ops_find(backend, random):
    xyz, queries = sphere(random, 2, 80), sphere(random, 2, 9)
    xyz[0, 5] = np.nan
    expected = reference.octant_search(xyz, radius=0.7, per_octant=2, select="nearest")
    assert_same_neighbors(layers.OctantSearch(0.7, 2, "nearest")(xyz), expected)
    assert_same_neighbors(
        layers.NearestNeighbors(5)(xyz, queries), reference.knn(xyz, queries, k=5)
    )
    values = random.normal(size=(2, 80, 4)).astype(np.float32)
    assert_allclose(
        layers.Interpolation()(values, xyz, queries),
        reference.interpolate(values, xyz, queries),
        atol=1e-5,
    )


def test_ball_holds_real_hits_and_an_empty_one_says_so(backend):
    found = layers.BallQuery(1, k=4)(line(5, 0.9, 0.5, 0.1), line(0, 100))
    assert set(found.indices[0, 0].numpy()) == {1, 2, 3}
    assert_array_equal(found.counts, [[3, 0]])
    assert_array_equal(found.indices[0, 1], [0] * 4)


def test_sampling_is_the_op_from_its_own_start(backend, random):
    xyz = sphere(random, 2, 50)
    chosen = layers.FarthestPointSampling(12)(xyz).numpy()
    assert_array_equal(chosen, reference.farthest_point_sample(xyz, 12, start=chosen[:, 0]))


@pytest.mark.parametrize(
    "layer", [layers.NearestNeighbors(6), layers.BallQuery(0.8, 6), layers.OctantSearch(0.8)]
)
def test_a_repeated_point_counts_once(backend, random, layer):
    xyz = sphere(random, 1, 40)
    rows = random.permutation(np.r_[0:40, random.integers(40, size=100)])
    repeated = xyz[:, rows]
    expected = reference.group(xyz, layer(xyz).indices.numpy())[:, rows]
    assert_array_equal(reference.group(repeated, layer(repeated).indices.numpy()), expected)


def test_of_coinciding_points_each_finds_itself_first():
    assert_array_equal(
        layers.NearestNeighbors(2)(line(0, -0.0, 1)).indices[0, :2], [[0, 2], [1, 2]]
    )


def test_scan_lines_do_not_bias_the_first_found():
    xyz = lattice(12)
    found = layers.BallQuery(0.35, k=8)(xyz).indices.numpy()
    offsets = reference.group(xyz, found) - xyz[:, :, None]
    assert np.abs(offsets.mean(axis=(0, 1, 2))).max() < 0.03


def test_units_and_origin_hardly_change_the_choice(random):
    xyz = sphere(random, 1, 1000)
    moved = layers.OctantSearch(400)(xyz.astype(float) * 1000 + 5e6)
    assert np.mean(layers.OctantSearch(0.4)(xyz).indices == moved.indices) > 0.99
