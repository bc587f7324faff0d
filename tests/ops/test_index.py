"""The CPU kernels' k-d tree. Sizes are just large enough for `Pays` in custom_ops/cpu/tree_*.cc."""

from functools import cache

import numpy as np
import pytest
import reference
from clouds import awkward_clouds, lattice, sphere
from numpy.testing import assert_array_equal
from support import assert_same_neighbors

from tfpoint import ops

pytestmark = pytest.mark.parametrize(
    "kernels", ["native-512", "native-256", "native-128"], indirect=True
)


def hard_clouds(size):
    """The awkward clouds, and those that strain a tree."""
    random = np.random.default_rng(0)
    xyz, lengths = awkward_clouds(random, size)
    clump = random.normal(size=(size, 3)) * np.where(random.random((size, 1)) < 0.02, 100, 0.01)
    scan_lines = lattice(int(size ** (1 / 3)) + 1)[0, :size]
    half_copies = xyz[0] * (np.arange(size)[:, None] % 2)
    # Squares of these overflow or vanish.
    extremes = random.choice([0, -0.0, 1e-30, 0.1, 1e30, 3e38, -3e38], (size, 3))
    others = np.array([clump, scan_lines, half_copies, extremes, np.ones((size, 3))], np.float32)
    return np.concatenate([xyz, others]), np.append(lengths, [size] * len(others))


@cache
def case(name, size, num_queries=0, **settings):
    """The arguments and the reference's answer, which serve every vector width."""
    xyz, lengths = hard_clouds(size)
    options = {"xyz": xyz, "lengths": lengths, **settings}
    if num_queries:
        queries, query_lengths = hard_clouds(num_queries)
        options |= {"queries": np.roll(queries, 2, 0), "query_lengths": np.roll(query_lengths, 2)}
    with np.errstate(over="ignore"):
        return options, getattr(reference, name)(**options)


@pytest.mark.parametrize(
    ("size", "num_queries", "k"), [(530, 0, 16), (1100, 200, 1), (9, 100, 12), (300, 150, 70)]
)
def test_knn(kernels, size, num_queries, k):
    options, expected = case("knn", size, num_queries, k=k)
    assert_same_neighbors(ops.knn(**options), expected)


@pytest.mark.parametrize(
    ("size", "num_queries", "radius", "k"), [(2100, 0, 0.1, 2), (4100, 300, 0.3, 9)]
)
def test_ball_query(kernels, size, num_queries, radius, k):
    options, expected = case("ball_query", size, num_queries, radius=radius, k=k)
    assert_same_neighbors(ops.ball_query(**options), expected)


@pytest.mark.parametrize("select", ["first", "nearest"])
@pytest.mark.parametrize(("size", "radius", "per_octant"), [(450, 1e10, 1), (850, 0.2, 2)])
def test_octant_search(kernels, size, radius, per_octant, select):
    options, expected = case(
        "octant_search", size, radius=radius, per_octant=per_octant, select=select
    )
    assert_same_neighbors(ops.octant_search(**options), expected)


@pytest.mark.parametrize(("size", "num_samples", "start"), [(1400, 1410, 1399), (4200, 300, 7)])
def test_sampling(kernels, size, num_samples, start):
    options, expected = case("farthest_point_sample", size, num_samples=num_samples, start=start)
    assert_array_equal(ops.farthest_point_sample(**options), expected)


def test_one_cloud_on_all_threads(kernels, random):
    xyz = np.round(sphere(random, 1, 20_000), 2)
    some = random.integers(20_000, size=30)
    for name, settings in {"knn": {}, "ball_query": {"radius": 0.2}}.items():
        found = getattr(ops, name)(xyz, k=8, **settings)
        expected = getattr(reference, name)(xyz, xyz[:, some], k=8, **settings)
        assert_same_neighbors(ops.Neighbors(*(part.numpy()[:, some] for part in found)), expected)


def test_many_queries_in_chunks(kernels, random):
    xyz, queries = sphere(random, 1, 40), sphere(random, 1, 100_000)
    queries[0, 40_000] = np.nan
    found = ops.knn(xyz, queries, k=1, query_lengths=[70_000])
    real = (np.arange(100_000) < 70_000) & (np.arange(100_000) != 40_000)
    nearest = reference.squared_distances(xyz[0], queries[0, :, None]).argmin(-1)
    assert_array_equal(found.counts[0], real)
    assert_array_equal(found.indices[0, :, 0], nearest * real)
