"""Holds the CUDA kernels to the NumPy reference, on the emulator or on a GPU.

From `tests/`: `python -m gpu.cases EMULATED_LIBRARY CASE`.
"""

import sys

import numpy as np
import reference
from clouds import awkward_clouds, lattice, line
from numpy.testing import assert_allclose, assert_array_equal

from gpu.standalone import HostMemory, Kernels


def call(kernels, name, *arguments, **options):
    def upload(value):
        return kernels.memory.upload(value) if isinstance(value, np.ndarray) else value

    uploaded = {key: upload(value) for key, value in options.items()}
    results = getattr(kernels, name)(*map(upload, arguments), **uploaded)
    if isinstance(results, tuple):
        return [kernels.memory.download(result) for result in results]
    return kernels.memory.download(results)


def compare(kernels, name, *arguments, **options):
    found, expected = (
        call(kernels, name, *arguments, **options),
        getattr(reference, name)(*arguments, **options),
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, err_msg=name, strict=True)


def sampling(kernels, random):
    for size, num_samples in [(1, 3), (17, 40), (300, 50), (2048, 12), (2049, 12), (9000, 6)]:
        xyz, lengths = awkward_clouds(random, size)
        start = random.integers(size, size=len(xyz), dtype=np.int32)
        compare(kernels, "farthest_point_sample", xyz, num_samples, lengths=lengths, start=start)
    # Few large clouds take several blocks each, and the largest spills out of their registers.
    for size, clouds in [(9000, [1]), (12_000, [3, 5]), (70_000, [3])]:
        xyz, lengths = awkward_clouds(random, size)
        compare(kernels, "farthest_point_sample", xyz[clouds], 8, lengths=lengths[clouds])
    compare(
        kernels, "farthest_point_sample", np.repeat(line(0, 1), 5000, 1), 5, lengths=np.int32([3])
    )


def crowded_sampling(kernels, random):
    """Spills out of the registers of a whole card. On the emulator, `sampling` does."""
    compare(kernels, "farthest_point_sample", random.random((32, 100_000, 3), np.float32), 8)


def _queries(kernels, random, name, **options):
    for size, k in [(1, 1), (3, 70), (33, 16), (130, 32), (300, 75), (2100, 5)]:
        xyz, lengths = awkward_clouds(random, size)
        queries, query_lengths = awkward_clouds(random, 19)
        query_lengths = np.roll(query_lengths, 1)
        compare(
            kernels,
            name,
            xyz,
            queries,
            k=k,
            lengths=lengths,
            query_lengths=query_lengths,
            **options,
        )
    compare(kernels, name, lattice(4), lattice(4), k=9, **options)
    compare(kernels, name, line(0, 1), line(0)[:, :0], k=2, **options)


def knn(kernels, random):
    _queries(kernels, random, "knn")
    with np.errstate(over="ignore"):
        compare(kernels, "knn", line(np.nan, 1e30, 1), line(0), k=3)


def ball(kernels, random):
    _queries(kernels, random, "ball_query", radius=0.1)
    _queries(kernels, random, "ball_query", radius=0.6)


def octants(kernels, random):
    for select in ("first", "nearest"):
        for size, per_octant, radius in [(1, 1, 1), (5, 40, 1), (70, 3, 0.3), (150, 2, 0.8)]:
            xyz, lengths = awkward_clouds(random, size)
            compare(
                kernels,
                "octant_search",
                xyz,
                radius=radius,
                per_octant=per_octant,
                select=select,
                lengths=lengths,
            )
        compare(kernels, "octant_search", lattice(11), radius=0.2, per_octant=1, select=select)


def gather(kernels, random):
    for rows, planes, terms, channels in [
        (0, 1, 1, 2),
        (700, 1, 1, 3),
        (1100, 2, 2, 8),
        (40, 1, 3, 150),
        (9, 3, 3, 260),
    ]:
        table = random.standard_normal((2, 23, planes, channels), np.float32)
        indices = random.integers(23, size=(2, rows, terms), dtype=np.int32)
        weights = (
            random.integers(3, size=indices.shape).astype(np.float32) if planes < terms else None
        )
        upstream = random.standard_normal((2, rows, channels), np.float32)
        factors = (
            np.ones((*indices.shape, 1), np.float32) if weights is None else weights[..., None]
        )
        where = np.arange(2)[:, None, None], indices, np.arange(terms) % planes
        assert_allclose(
            call(kernels, "gather_sum", table, indices, weights),
            (table[where] * factors).sum(2),
            atol=1e-5,
        )
        expected = np.zeros_like(table)
        np.add.at(expected, where, upstream[:, :, None] * factors)
        inputs = table, indices, weights, upstream
        assert_allclose(call(kernels, "gather_sum_grad", *inputs), expected, atol=1e-4)
        # NumPy adds in index order, and so must the deterministic kernel.
        assert_array_equal(call(kernels, "gather_sum_grad", *inputs, True), expected)

    table, stray = np.ones((1, 2, 1, 1), np.float32), np.int32([[[-1], [1], [2]]])
    assert_array_equal(call(kernels, "gather_sum", table, stray).ravel(), [np.nan, 1, np.nan])
    for deterministic in (False, True):
        grad = call(
            kernels,
            "gather_sum_grad",
            table,
            stray,
            None,
            np.ones((1, 3, 1), np.float32),
            deterministic,
        )
        assert_array_equal(grad.ravel(), [0, 1])


def pooling(kernels, random):
    for size, channels, k in [(1, 1, 1), (6, 5, 9), (90, 70, 4), (1000, 3, 6)]:
        features = (random.standard_normal((4, size, channels), np.float32) * 3).round()
        features[0, ::2], lengths = -np.inf, np.int32([size, size, min(size, 2), 0])
        values, indices = call(kernels, "top_k_pool", features, k, lengths)
        assert_array_equal(values, reference.top_k_pool(features, k, lengths))
        assert_array_equal(
            indices[:2, :size], np.argsort(-features[:2], axis=1, kind="stable")[:, :k]
        )
        upstream, expected = (
            random.standard_normal(values.shape, np.float32),
            np.zeros_like(features),
        )
        np.add.at(
            expected, (np.arange(3)[:, None, None], indices[:3], np.arange(channels)), upstream[:3]
        )
        assert_array_equal(call(kernels, "top_k_pool_grad", features, indices, upstream), expected)
    values, _ = call(kernels, "top_k_pool", np.float32([[[1], [3], [-np.nan], [2]]]), 2)
    assert_array_equal(values.ravel(), [np.nan, 3])


CASES = {case.__name__: case for case in (sampling, knn, ball, octants, gather, pooling)}

if __name__ == "__main__":
    emulated = Kernels(sys.argv[1], HostMemory())
    for backwards in (False, True):
        emulated.library.SetReversed(backwards)
        CASES[sys.argv[2]](emulated, np.random.default_rng(backwards))
