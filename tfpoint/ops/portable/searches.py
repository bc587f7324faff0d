"""Neighbour searches by brute force, a chunk of queries at a time."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfpoint.ops import placement
from tfpoint.ops.coordinates import real_points
from tfpoint.ops.portable import shortlist
from tfpoint.ops.portable.distance import squared_length

Found = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
# From offsets (three of [B, q, N]) and squared distances to scores [B, q, ..., N].
Score = Callable[[list[tf.Tensor], tf.Tensor], tf.Tensor]

# The most pairs of points that one chunk holds, unless one query a cloud already needs more.
CHUNK_PAIRS = 2**20
_MISS = -math.inf


def knn(
    xyz: tf.Tensor,
    lengths: tf.Tensor | None,
    queries: tf.Tensor,
    query_lengths: tf.Tensor | None,
    k: int,
) -> Found:
    indices, hit = _best(xyz, lengths, queries, query_lengths, k, lambda _, squared: -squared)
    return _fill_with_first(xyz, queries, indices, hit)


def ball_query(
    xyz: tf.Tensor,
    lengths: tf.Tensor | None,
    queries: tf.Tensor,
    query_lengths: tf.Tensor | None,
    radius: float,
    k: int,
) -> Found:
    def score(_: list[tf.Tensor], squared: tf.Tensor) -> tf.Tensor:
        return tf.where(squared < _square(radius), 0.0, _MISS)

    found = _best(xyz, lengths, queries, query_lengths, k, score, _square(radius))
    return _fill_with_first(xyz, queries, *found)


def octant_search(
    xyz: tf.Tensor, lengths: tf.Tensor | None, radius: float, per_octant: int, nearest: bool
) -> Found:
    def score(offsets: list[tf.Tensor], squared: tf.Tensor) -> tf.Tensor:
        inside = (squared > 0) & (squared < _square(radius))
        scores = tf.where(inside, -squared if nearest else 0.0, _MISS)
        octant = sum(
            tf.cast(d > 0, tf.float32) * bit for d, bit in zip(offsets, (4, 2, 1), strict=True)
        )
        return tf.stack([tf.where(octant == o, scores, _MISS) for o in range(8)], axis=2)

    indices, hit = _best(
        xyz, lengths, xyz, lengths, per_octant, score, _square(radius), groups=(8,)
    )
    indices = tf.where(hit, indices, tf.range(tf.shape(xyz)[1], dtype=tf.int64)[:, None, None])
    return _measure(xyz, xyz[:, :, None, None], indices, hit, hit)


def _square(radius: float) -> float:
    with np.errstate(over="ignore"):
        return float(min(np.float32(radius) * np.float32(radius), np.finfo(np.float32).max))


def _best(
    xyz: tf.Tensor,
    lengths: tf.Tensor | None,
    queries: tf.Tensor,
    query_lengths: tf.Tensor | None,
    k: int,
    score: Score,
    limit: float | None = None,
    groups: tuple[int, ...] = (),
) -> tuple[tf.Tensor, tf.Tensor]:
    """The int64 indices `[B, Q, *groups, k]` of the highest scores, and which of them are hits.

    Hits are within the squared distance `limit` or, without one, among the k nearest.
    """
    narrows = placement.on_plain_cpu()
    batch, size, num_queries = tf.shape(xyz)[0], tf.shape(xyz)[1], tf.shape(queries)[1]
    step = shortlist.size_step(k if limit is None else 1)
    size = -(-tf.maximum(size, k) // step) * step
    points = tf.where(real_points(xyz, lengths)[..., None], tf.stop_gradient(xyz), math.inf)
    points = tf.pad(
        points, [[0, 0], [0, size + 1 - tf.shape(xyz)[1]], [0, 0]], "CONSTANT", math.inf
    )

    @tf.autograph.experimental.do_not_convert
    def search(chunk: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        listed = shortlist.candidates(points[:, :-1], chunk, k, limit) if narrows else None
        near = points[:, None] if listed is None else tf.gather(points, listed, batch_dims=1)
        axes = tf.unstack(near, axis=-1)
        offsets = [axis - chunk[..., a, None] for a, axis in enumerate(axes)]
        squared = tf.where(axes[0] < math.inf, squared_length(offsets), math.inf)
        scores, indices = tf.math.top_k(score(offsets, squared), k)  # a tie goes to the lower index
        if listed is None:
            return tf.cast(indices, tf.int64), scores
        return tf.gather(listed, indices, batch_dims=2), scores

    asked = num_queries
    if narrows and query_lengths is not None:
        asked = tf.maximum(tf.minimum(tf.reduce_max(query_lengths), num_queries), 0)
    most_queries = tf.maximum(CHUNK_PAIRS // tf.maximum(batch, 1) // size, 1)
    num_chunks = tf.maximum(-(-asked // most_queries), 1)
    chunk_size = tf.maximum(-(-asked // num_chunks), 1)
    total = num_chunks * chunk_size
    asking = real_points(queries, query_lengths)
    chunks = tf.pad(
        tf.where(asking[:, :asked, None], tf.stop_gradient(queries[:, :asked]), 0.0),
        [[0, 0], [0, total - asked], [0, 0]],
    )
    chunks = tf.transpose(tf.reshape(chunks, [batch, num_chunks, chunk_size, 3]), [1, 0, 2, 3])
    results = tf.map_fn(
        search, chunks, fn_output_signature=(tf.int64, tf.float32), parallel_iterations=1
    )

    def join(result: tf.Tensor) -> tf.Tensor:
        by_cloud = tf.transpose(result, [1, 0, *range(2, 4 + len(groups))])
        joined = tf.reshape(by_cloud, [batch, total, *groups, k])[:, :asked]
        joined = tf.pad(joined, [[0, 0], [0, num_queries - asked], *[[0, 0]] * (len(groups) + 1)])
        return tf.ensure_shape(joined, [*queries.shape[:2], *groups, k])

    indices, scores = map(join, results)
    return indices, (scores > _MISS) & asking[(..., *[None] * (len(groups) + 1))]


def _fill_with_first(
    xyz: tf.Tensor, queries: tf.Tensor, indices: tf.Tensor, hit: tf.Tensor
) -> Found:
    any_hit = hit[..., :1]
    indices = tf.where(hit, indices, tf.where(any_hit, indices[..., :1], 0))
    return _measure(xyz, queries[:, :, None], indices, hit, any_hit)


def _measure(
    xyz: tf.Tensor, queries: tf.Tensor, indices: tf.Tensor, hit: tf.Tensor, measured: tf.Tensor
) -> Found:
    """Measures again, for the chosen pairs alone, so that their gradient is cheap."""
    offsets = tf.where(measured[..., None], tf.gather(xyz, indices, batch_dims=1) - queries, 0.0)
    counts = tf.cast(tf.reduce_sum(tf.cast(hit, tf.int64), axis=-1), tf.int32)
    return tf.cast(indices, tf.int32), counts, squared_length(tf.unstack(offsets, axis=-1))
