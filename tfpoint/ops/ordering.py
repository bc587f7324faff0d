"""An order for a cloud's points that depends on where they are, not on how they were stored."""

from typing import NamedTuple

import tensorflow as tf

from tfpoint.ops import coordinates

_BITS_PER_SIDE = 8
_CELL_BITS = 3 * _BITS_PER_SIDE
_HASH_BITS = 62
# The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), as signed integers.
_MIXING = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
_CHANNEL_STEP = 0x9E3779B97F4A7C15 - 2**64


class Order(NamedTuple):
    """The distinct points of each cloud, in the order of their hashes.

    Attributes:
        indices: int32 `[B, N]`. Each distinct point once, by its lowest index; then over again.
        lengths: int32 `[B]`, how many are distinct.
        positions: int32 `[B, N]`, where each point, or its twin, stands in `indices`.
    """

    indices: tf.Tensor
    lengths: tf.Tensor
    positions: tf.Tensor


def hash_order(rows: tf.Tensor, real: tf.Tensor, cells: tf.Tensor | None = None) -> Order:
    """Orders the `real [B, N]` points of float32 `rows [B, N, C]`: by `cells`, then by hash."""
    keys = _hash(tf.where(rows == 0, 0.0, tf.stop_gradient(rows)))
    if cells is not None:
        keys = cells * (1 << _HASH_BITS - _CELL_BITS) + tf.bitwise.right_shift(keys, _CELL_BITS)
    keys = tf.where(real, keys, -1)
    size = tf.shape(rows)[1]
    descending, by_key = tf.math.top_k(keys, size)
    before = tf.concat([descending[:, :1] + 1, descending[:, :-1]], axis=1)
    seen = tf.cumsum(tf.cast((descending != before) & (descending >= 0), tf.int64), axis=1)
    lengths = seen[:, -1:]
    wanted = tf.range(size, dtype=tf.int64)[None] % tf.maximum(lengths, 1)
    first_of_wanted = tf.minimum(
        tf.searchsorted(seen, wanted + 1, out_type=tf.int64), tf.cast(size - 1, tf.int64)
    )
    ranks = tf.gather(seen, tf.searchsorted(-descending, -keys, out_type=tf.int64), batch_dims=1)
    return Order(
        tf.gather(by_key, first_of_wanted, batch_dims=1),
        tf.cast(lengths[:, 0], tf.int32),
        tf.cast(tf.maximum(ranks - 1, 0), tf.int32),
    )


def shuffled_cells(xyz: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """Numbers the points' cells, in a fine grid over the cloud, at random.

    A change of units or origin alters the hash of every point, but hardly any point's cell.
    """
    return tf.bitwise.right_shift(_hash(_grid(xyz, real)), _HASH_BITS - _CELL_BITS)


def adjacent_cells(xyz: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """Numbers the points' cells along a Z-order curve, so that neighbours lie close in memory."""
    spread = [int(f"{cell:b}", 8) for cell in range(1 << _BITS_PER_SIDE)]  # bit i moves to 3i
    cells = tf.minimum(tf.cast(_grid(xyz, real), tf.int64), len(spread) - 1)
    return tf.reduce_sum(tf.gather(tf.constant(spread, tf.int64), cells) * [4, 2, 1], axis=-1)


def _grid(xyz: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    low, high = coordinates.bounds(xyz, real)
    side = tf.maximum(tf.reduce_max(high - low, -1, keepdims=True), 1e-30)
    cells = tf.round((tf.stop_gradient(xyz) - low) * ((1 << _BITS_PER_SIDE) / side))
    return tf.where((cells > 0) & (cells <= 1 << _BITS_PER_SIDE), cells, 0.0)


def _hash(rows: tf.Tensor) -> tf.Tensor:
    """Non-negative int64 `[B, N]`, from the rows' bits."""
    channels = tf.range(1, rows.shape[-1] + 1, dtype=tf.int64)
    mixed = tf.cast(tf.bitcast(rows, tf.int32), tf.int64) + channels * _CHANNEL_STEP
    for shift, factor in _MIXING:
        mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, shift)) * factor
    return tf.bitwise.bitwise_and(tf.reduce_sum(mixed, axis=-1), (1 << _HASH_BITS) - 1)
