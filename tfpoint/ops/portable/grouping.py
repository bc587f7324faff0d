"""Gathers, and the pooling that is made of one."""

import tensorflow as tf


def group(table: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(table, indices, axis=1, batch_dims=1)


def gather_sum(table: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """Sums rows of `table [B, N, planes, C]` over the last axis of `indices`.

    With several planes, term t reads plane t. A zero weight drops its term, even one that is NaN.
    """
    terms = gathered_terms(table, indices)
    if weights is not None:
        columns = tf.unstack(weights[..., None], axis=-2)
        terms = [
            tf.where(w == 0, tf.zeros([], w.dtype), term) * w
            for term, w in zip(terms, columns, strict=True)
        ]
    return tf.add_n(terms)


def gathered_terms(table: tf.Tensor, indices: tf.Tensor) -> list[tf.Tensor]:
    shape, planes = tf.shape(table), table.shape[2] or 1
    rows = tf.reshape(table, [shape[0], shape[1] * planes, table.shape[3] or shape[3]])
    return [group(rows, indices[..., t] * planes + t % planes) for t in range(indices.shape[-1])]


def top_k_pool(features: tf.Tensor, k: int, lengths: tf.Tensor | None) -> tf.Tensor:
    size, dtype = tf.shape(features)[1], features.dtype
    counts = tf.fill(tf.shape(features)[:1], size) if lengths is None else lengths
    counts = tf.cast(tf.minimum(counts, size), tf.int64)[:, None, None]
    channels = tf.transpose(features, [0, 2, 1])
    infinity, keys = tf.constant(float("inf"), dtype), tf.stop_gradient(channels)
    keys = tf.where(keys <= infinity, keys, infinity)  # NaN counts as largest.
    if lengths is not None:
        keys = tf.where(tf.range(size, dtype=tf.int64) < counts, keys, -infinity)
    ranking = tf.cast(tf.math.top_k(keys, tf.minimum(k, size)).indices, tf.int64)
    places = tf.minimum(tf.range(k, dtype=tf.int64), tf.maximum(counts[:, 0] - 1, 0))
    chosen = tf.gather(ranking, places, axis=2, batch_dims=1)
    pooled = tf.transpose(tf.gather(channels, chosen, batch_dims=2), [0, 2, 1])
    pooled = tf.where(counts > 0, pooled, tf.zeros([], dtype))
    return tf.ensure_shape(pooled, [features.shape[0], k, features.shape[2]])
