"""The order of a cloud's points by their hashes, through a sort."""

import tensorflow as tf

from tfpoint.ops import coordinates

_BITS_PER_SIDE = 8
_CELL_BITS = 3 * _BITS_PER_SIDE
_HASH_BITS = 62
# The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), as signed integers.
_MIXING = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
_CHANNEL_STEP = 0x9E3779B97F4A7C15 - 2**64


def hash_order(rows: tf.Tensor, cells: str) -> list[tf.Tensor]:
    real = coordinates.real_points(rows)
    keys = _hash(tf.where(rows == 0, 0.0, rows))
    if cells != "none":
        numbers = (_along_curve if cells == "adjacent" else _at_random)(_grid(rows[..., :3], real))
        keys = numbers * (1 << _HASH_BITS - _CELL_BITS) + tf.bitwise.right_shift(keys, _CELL_BITS)
    keys = tf.where(real, keys, -1)
    size = tf.shape(rows)[1]
    descending, by_key = tf.math.top_k(keys, size)
    before = tf.concat([descending[:, :1] + 1, descending[:, :-1]], axis=1)
    is_first = tf.cast((descending != before) & (descending >= 0), tf.int64)
    seen, by_key = tf.cumsum(is_first, axis=1), tf.cast(by_key, tf.int64)
    lengths, places = seen[:, -1:], tf.maximum(seen - 1, 0)
    distinct = _scatter(by_key * is_first, places)
    wanted = tf.range(size, dtype=tf.int64)[None] % tf.maximum(lengths, 1)
    fields = tf.gather(distinct, wanted, batch_dims=1), lengths[:, 0], _scatter(places, by_key)
    return [tf.cast(field, tf.int32) for field in fields]


def _scatter(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Adds up `values [B, N]` at their `places` in their own rows."""
    shape = tf.shape(values, tf.int64)
    flat = places + shape[1] * tf.range(shape[0])[:, None]
    # A GPU has this sum for float64, and not for int64.
    sums = tf.math.unsorted_segment_sum(tf.cast(values, tf.float64), flat, tf.size(values))
    return tf.ensure_shape(tf.reshape(tf.cast(sums, tf.int64), shape), values.shape)


def _at_random(grid: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.right_shift(_hash(grid), _HASH_BITS - _CELL_BITS)


def _along_curve(grid: tf.Tensor) -> tf.Tensor:
    spread = [int(f"{cell:b}", 8) for cell in range(1 << _BITS_PER_SIDE)]  # bit i moves to 3i
    cells = tf.minimum(tf.cast(grid, tf.int64), len(spread) - 1)
    return tf.reduce_sum(tf.gather(tf.constant(spread, tf.int64), cells) * [4, 2, 1], axis=-1)


def _grid(xyz: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    low, high = coordinates.bounds(xyz, real)
    side = tf.maximum(tf.reduce_max(high - low, -1, keepdims=True), 1e-30)
    cells = tf.round((xyz - low) * ((1 << _BITS_PER_SIDE) / side))
    return tf.where((cells > 0) & (cells <= 1 << _BITS_PER_SIDE), cells, 0.0)


def _hash(rows: tf.Tensor) -> tf.Tensor:
    """Non-negative int64 `[B, N]`, from the rows' bits."""
    channels = tf.range(1, rows.shape[-1] + 1, dtype=tf.int64)
    mixed = tf.cast(tf.bitcast(rows, tf.int32), tf.int64) + channels * _CHANNEL_STEP
    for shift, factor in _MIXING:
        mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, shift)) * factor
    return tf.bitwise.bitwise_and(tf.reduce_sum(mixed, axis=-1), (1 << _HASH_BITS) - 1)
