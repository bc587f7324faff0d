"""Sampling and searches, called eagerly on NumPy arrays, against the fastest CPU libraries."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import fpsample
import numpy as np
from open3d import core as open3d
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

from benchmarks.timing import (
    RATIO_HEADER,
    Work,
    against_best,
    ellipsoids,
    in_turns,
    print_table,
    radius_for,
    seconds,
)
from tfpoint import ops
from tfpoint.ops.native import library

SIZES = [(32, 1024), (8, 8192), (1, 131_072), (1, 1_000_000)]
GROWING = [10_000, 100_000, 1_000_000]
SAMPLER_DEPTHS = {1024: (3, 4), 8192: (6, 7), 131_072: (8, 9), 1_000_000: (9, 10, 11)}
CORES = len(os.sched_getaffinity(0))
POOL = ThreadPoolExecutor(CORES)

SAMPLING, KNN, BALL = "Sampling to N/4", "kNN, k = 16", "Ball query, k = 32"
FIRST, NEAREST, INTERPOLATION = "Octants, first", "Octants, nearest", "Interpolation"
# No library has these, so each is held to the most similar op of ours.
ALIKE = {FIRST: BALL, NEAREST: BALL, INTERPOLATION: KNN}


def over_clouds(
    xyz: np.ndarray, peers: dict[str, Callable[[np.ndarray], object]]
) -> dict[str, Work]:
    """These libraries take one cloud at a time. Each is tried in a loop and on a thread pool."""

    def run(mapper: Callable, peer: Callable) -> list:
        return list(mapper(peer, xyz))

    manners: dict[str, Callable] = {"": map, ", threaded": POOL.map} if len(xyz) > 1 else {"": map}
    return {
        f"{name}{manner}": partial(run, mapper, peer)
        for name, peer in peers.items()
        for manner, mapper in manners.items()
    }


def tree_searches(
    k: int, radius: float | None, workers: int
) -> dict[str, Callable[[np.ndarray], object]]:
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
            cloud, k, distance_upper_bound=radius or np.inf, workers=workers
        ),
        "Open3D": with_open3d,
    }


def our_ops(xyz: np.ndarray, queries: np.ndarray, radius: float) -> dict[str, Work]:
    """Only the interpolation takes `queries`."""
    octants = partial(ops.octant_search, xyz, radius=radius, per_octant=2)
    values = np.ones((*xyz.shape[:2], 8), np.float32)
    return {
        SAMPLING: partial(ops.farthest_point_sample, xyz, xyz.shape[1] // 4),
        KNN: partial(ops.knn, xyz, k=16),
        BALL: partial(ops.ball_query, xyz, radius=radius, k=32),
        FIRST: octants,
        NEAREST: partial(octants, select="nearest"),
        INTERPOLATION: partial(ops.interpolate, values, xyz, queries),
    }


def peers_of(xyz: np.ndarray, radius: float) -> dict[str, dict[str, Work]]:
    size, workers = xyz.shape[1], CORES if len(xyz) == 1 else 1
    samplers: dict[str, Callable[[np.ndarray], object]] = {
        f"fpsample, depth {depth}": partial(
            fpsample.bucket_fps_kdline_sampling, n_samples=size // 4, h=depth
        )
        for depth in SAMPLER_DEPTHS[size]
    }
    return {
        SAMPLING: over_clouds(xyz, samplers),
        KNN: over_clouds(xyz, tree_searches(16, None, workers)),
        BALL: over_clouds(xyz, tree_searches(32, radius, workers)),
    }


def without_avx512(timer: Callable[[], float]) -> float:
    with library.vector_bits_at_most(min(library.vector_bits(), 256)):
        return timer()


def against_peers(batch: int, size: int, titles: Sequence[str]) -> Iterator[list[str]]:
    xyz, radius = ellipsoids(batch, size), radius_for(size)
    ours, peers = our_ops(xyz, xyz, radius), peers_of(xyz, radius)
    small = size <= 8192
    for title in titles:
        timer = partial(seconds, ours[title], 9 if small else 3)
        timers = {"tfpoint": timer, "narrow": partial(without_avx512, timer)}
        for name, work in peers[title].items():
            timers[name] = partial(seconds, work, 3 if small else 1)
        times = in_turns(timers, rounds=5 if small else 3)
        narrow = times.pop("narrow")
        narrow_ratio = against_best(times | {"tfpoint": narrow})[-1]
        yield [title, f"{batch} × {size:,}", *against_best(times), narrow_ratio]


def against_ourselves(batch: int, size: int) -> list[str]:
    xyz, queries = np.split(ellipsoids(2 * batch, size), 2)
    ours = our_ops(xyz, queries, radius_for(size))
    del ours[SAMPLING]
    timers = {title: partial(seconds, work, 3) for title, work in ours.items()}
    times = in_turns(timers, rounds=5)
    cells = [
        f"{1e3 * times[op]:.1f} ms, {times[op] / times[like]:.2f}" for op, like in ALIKE.items()
    ]
    return [f"{batch} × {size:,}", *cells]


def hard_clouds(size: int) -> dict[str, tuple[np.ndarray, float]]:
    """Pairs of like clouds `[2, size, 3]`, each with the radius to search it by."""
    random = np.random.default_rng(0)
    steps = np.arange(size) + np.array([[0], [0.5]])
    x, y = np.array(np.divmod(steps, round(size**0.5))) * 2 / size**0.5
    spread = np.where(random.random((2, size, 1)) < 0.001, 100, 0.001)
    surface, scan = ellipsoids(2, size), np.stack([x, y, np.sin(3 * x) * np.cos(2 * y) / 5], -1)
    return {
        "Surface": (surface, radius_for(size)),
        "Volume": (random.random((2, size, 3)), (5 / size) ** (1 / 3)),
        "Scan lines": (scan, radius_for(size)),
        "Clump and outliers": (random.normal(size=(2, size, 3)) * spread, radius_for(size)),
        "Copies of one point": (np.ones((2, size, 3)), radius_for(size)),
        "Surface, fixed radius": (surface, radius_for(GROWING[0])),
        "Scan lines, fixed radius": (scan, radius_for(GROWING[0])),
    }


def growth(name: str) -> list[str]:
    """How many times as long each op takes, from each of `GROWING` to the next."""
    clouds = [hard_clouds(size)[name] for size in GROWING]
    works = [
        our_ops(pair[:1].astype(np.float32), pair[1:].astype(np.float32), radius)
        for pair, radius in clouds
    ]
    cells = [name]
    for title in works[0]:
        timers = {
            str(size): partial(seconds, work[title], min(9, GROWING[-1] // size))
            for size, work in zip(GROWING, works, strict=True)
        }
        times = in_turns(timers, rounds=3).values()
        cells.append(", ".join(f"{after / before:.1f}" for before, after in pairwise(times)))
    return cells


def main() -> None:
    rows = [row for shape in SIZES for row in against_peers(*shape, [SAMPLING, KNN, BALL])]
    print_table(["Op", *RATIO_HEADER, "Without AVX-512"], rows)
    print_table(["Clouds × points", *ALIKE], [against_ourselves(*shape) for shape in SIZES])
    header = ["Cloud", SAMPLING, KNN, BALL, *ALIKE]
    print_table(header, [growth(name) for name in hard_clouds(1)])
