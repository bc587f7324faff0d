"""Sampling and searches, called eagerly on NumPy arrays, against the fastest CPU libraries."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fpsample
import numpy as np
import tensorflow as tf
from open3d import core as open3d
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

from benchmarks import plain_tensorflow
from benchmarks.timing import (
    RATIO_HEADER,
    Work,
    against_best,
    ellipsoids,
    in_turns,
    print_table,
    seconds,
)
from tfpoint import ops

SIZES = [(32, 1024), (8, 8192)]
POOL = ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def over_clouds(
    xyz: np.ndarray, peers: dict[str, Callable[[np.ndarray], object]]
) -> dict[str, Work]:
    """These libraries take one cloud at a time. Each is tried in a loop and on a thread pool."""

    def run(mapper: Callable, peer: Callable) -> list:
        return list(mapper(peer, xyz))

    return {
        f"{name}{manner}": partial(run, mapper, peer)
        for name, peer in peers.items()
        for manner, mapper in (("", map), (", threaded", POOL.map))
    }


def tree_searches(k: int, radius: float | None) -> dict[str, Callable[[np.ndarray], object]]:
    def with_open3d(cloud: np.ndarray) -> object:
        points = open3d.Tensor.from_numpy(cloud)
        search = open3d.nns.NearestNeighborSearch(points)
        if radius is None:
            search.knn_index()
            return search.knn_search(points, k)
        search.hybrid_index(radius)
        return search.hybrid_search(points, radius, k)

    return {
        "pykdtree": lambda cloud: KDTree(cloud).query(cloud, k, distance_upper_bound=radius),
        "SciPy": lambda cloud: cKDTree(cloud).query(
            cloud, k, distance_upper_bound=radius or np.inf
        ),
        "Open3D": with_open3d,
    }


def cases(xyz: np.ndarray) -> Iterator[tuple[str, Work, dict[str, Work]]]:
    size = xyz.shape[1]
    radius = 0.2 * (1024 / size) ** 0.5  # keeps the number of points in a ball
    samplers: dict[str, Callable[[np.ndarray], object]] = {
        f"fpsample, depth {depth}": partial(
            fpsample.bucket_fps_kdline_sampling, n_samples=size // 4, h=depth
        )
        for depth in ((3, 4) if size <= 1024 else (6, 7))
    }
    yield (
        "Sampling to N/4",
        partial(ops.farthest_point_sample, xyz, size // 4),
        over_clouds(xyz, samplers),
    )
    yield "kNN, k = 16", partial(ops.knn, xyz, k=16), over_clouds(xyz, tree_searches(16, None))
    yield (
        "Ball query, k = 32",
        partial(ops.ball_query, xyz, radius=radius, k=32),
        over_clouds(xyz, tree_searches(32, radius)),
    )
    if size <= 1024:  # Its peer holds every pair of points in memory.
        plain = partial(plain_tensorflow.octant_search, radius=radius, per_octant=2)
        peers: dict[str, Work] = {
            name: partial(tf.function(plain, jit_compile=xla), xyz)
            for name, xla in (("TensorFlow", False), ("TensorFlow, XLA", True))
        }
        yield (
            "Octant search, m = 2",
            partial(ops.octant_search, xyz, radius=radius, per_octant=2),
            peers,
        )


def main() -> None:
    rows = []
    for batch, size in SIZES:
        for title, ours, peers in cases(ellipsoids(batch, size)):
            timers = {name: partial(seconds, work, 3) for name, work in peers.items()}
            times = in_turns({"tfpoint": partial(seconds, ours, 9), **timers}, rounds=5)
            rows.append([title, f"{batch} × {size:,}", *against_best(times)])
    print_table(["Op", *RATIO_HEADER], rows)
