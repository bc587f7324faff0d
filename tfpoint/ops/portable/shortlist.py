"""Narrows a search to the few points that can be among a query's hits.

Ranking is by far the dearest step for stock ops, and this spares it nearly every pair.
"""

import tensorflow as tf

# Distances here are added up in any order, so they may be a few last bits from the exact ones.
_SLACK = 1 + 2.0**-20
_FLAGS_PER_WORD = 8


def size_step(k: int) -> int:
    """A cloud's padded size must be a multiple of this."""
    return -(-2 * k // _FLAGS_PER_WORD) * _FLAGS_PER_WORD


def candidates(points: tf.Tensor, queries: tf.Tensor, k: int, limit: float | None) -> tf.Tensor:
    """int64 `[B, Q, C]`, C ≥ k: rows of `points [B, N, 3]` in rising order, then N to fill up.

    They include all within the squared distance `limit` or, without one, the k nearest. Padding
    is at infinity.
    """
    batch, size, _ = tf.unstack(tf.shape(points, tf.int64))
    rows = batch * tf.shape(queries, tf.int64)[1]
    pairs = zip(tf.unstack(points[:, None], axis=-1), tf.split(queries, 3, axis=-1), strict=True)
    squared = tf.add_n([tf.math.squared_difference(*pair) for pair in pairs])
    squared = tf.reshape(squared, [rows, size])
    found = _true_places(squared <= _SLACK * (_bound(squared, k) if limit is None else limit))

    firsts = tf.range(rows + 1) * size
    edges = tf.searchsorted(found, firsts, out_type=tf.int64)
    starts, ends = edges[:-1, None], edges[1:, None]
    width = tf.maximum(tf.reduce_max(ends - starts), k)
    # A place past a query's own reads a later query's pair, or the sentinel, and so becomes N.
    places = tf.minimum(starts + tf.range(width), ends)
    columns = tf.gather(tf.concat([found, firsts[-1:]], 0), places) - firsts[:-1, None]
    return tf.reshape(tf.minimum(columns, size), [batch, tf.shape(queries, tf.int64)[1], width])


def _bound(squared: tf.Tensor, k: int) -> tf.Tensor:
    """At least each row's k-th least value: the k-th least among the minima of its groups."""
    if k == 1:
        return tf.reduce_min(squared, axis=1, keepdims=True)
    rows, size = tf.unstack(tf.shape(squared))
    minima = tf.reduce_min(tf.reshape(squared, [rows, size // size_step(k), size_step(k)]), axis=1)
    return tf.raw_ops.NthElement(input=minima, n=k - 1)[:, None]


def _true_places(flags: tf.Tensor) -> tf.Tensor:
    """`tf.where` of the flattened flags. Most are false, so they are read a word at a time."""
    flags = tf.reshape(flags, [-1, _FLAGS_PER_WORD])
    words = tf.where(tf.bitcast(tf.cast(flags, tf.uint8), tf.int64))[:, 0]
    word, flag = tf.unstack(tf.where(tf.gather(flags, words)), axis=1)
    return tf.gather(words, word) * _FLAGS_PER_WORD + flag
