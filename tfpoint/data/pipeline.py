"""Splits as `tf.data` pipelines, read a batch of clouds at a time.

A batch is `(points, labels)` or, from a split with parts, `({"points", "category"}, parts)`;
without categories, `(points, parts)`.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tfpoint import preprocessing
from tfpoint.data.augmentation import Augmentation
from tfpoint.data.splits import Split
from tfpoint.ops import arguments, coordinates

Batch = tuple[Any, tf.Tensor]


def steps_per_epoch(split: Split, batch_size: int) -> int:
    return max(len(split) // arguments.positive_int("batch_size", batch_size), 1)


def training_batches(
    split: Split,
    batch_size: int = 32,
    augmentation: Augmentation | None = None,
    *,
    num_points: int | None = None,
    normals: bool = False,
    seed: int = 0,
    epochs: range | None = None,
    context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """Shuffled and augmented batches.

    Every batch is full, since a short one has poor batch statistics; the few clouds left over
    differ from epoch to epoch. A split smaller than a batch is one batch.

    Args:
        num_points: this many are drawn anew in each epoch. By default, as many as are stored.
        normals: channels 3 to 5 are normals, to be turned with the points.
        epochs: those to give, one after another; each depends only on `seed` and its number.
            By default there is one, which is new each time that it is read.
        context: from `strategy.distribute_datasets_from_function`. Each batch is then cut into a
            piece for each replica, and a worker reads only the pieces of its own.
    """
    context, augment = context or tf.distribute.InputContext(), augmentation or Augmentation()
    piece_size = context.get_per_replica_batch_size(min(batch_size, len(split)))
    pieces = steps_per_epoch(split, batch_size) * context.num_replicas_in_sync

    def plan(epoch_seed: tf.Tensor) -> tf.data.Dataset:
        keys = tf.random.stateless_uniform([len(split)], [epoch_seed, 0], dtype=tf.float64)
        rows = tf.reshape(tf.argsort(keys)[: pieces * piece_size], [pieces, piece_size])
        seeds = tf.stack(
            [tf.fill([pieces], epoch_seed), tf.range(1, pieces + 1, dtype=tf.int64)], 1
        )
        return tf.data.Dataset.from_tensor_slices((rows, seeds)).shard(
            context.num_input_pipelines, context.input_pipeline_id
        )

    def make(rows: tf.Tensor, piece_seed: tf.Tensor) -> Batch:
        points, labels, parts = _read(split, rows)
        draw_seed, augment_seed = tf.unstack(tf.random.split(piece_seed))
        points, parts = _take(points, parts, num_points or split.points.shape[1], draw_seed)
        points, parts = augment(points, augment_seed, parts, normals=normals)
        return _batch(split, points, labels, parts)

    if epochs is None:
        epoch_seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
    else:
        epoch_seeds = tf.data.Dataset.from_tensor_slices((seed << 32) + np.array(epochs, np.int64))
    count = len(epoch_seeds) * pieces // context.num_input_pipelines
    batches = epoch_seeds.flat_map(plan).map(make)
    return batches.apply(tf.data.experimental.assert_cardinality(count)).prefetch(2)


def evaluation_batches(
    split: Split, batch_size: int = 32, *, num_points: int | None = None
) -> tf.data.Dataset:
    """Every cloud once, in order.

    Args:
        num_points: a fixed sample of this size from each cloud: its first points or, if it has
            parts, a uniform one. By default every stored point, padding included.
    """

    def make(rows: tf.Tensor) -> Batch:
        points, labels, parts = _read(split, rows)
        if num_points and parts is None:
            points, _ = _take(points, None, num_points, None)
        elif num_points:
            points, chosen = preprocessing.sample(preprocessing.normalize(points, None), num_points)
            parts = tf.gather(parts, chosen, batch_dims=1)
        return _batch(split, points, labels, parts)

    rows = tf.data.Dataset.range(len(split)).batch(arguments.positive_int("batch_size", batch_size))
    with tf.device("CPU"):
        return rows.map(make).prefetch(2)


def _read(split: Split, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    def read(array: Any, dtype: tf.DType) -> tf.Tensor:
        values = tf.numpy_function(
            lambda chosen: np.asarray(array[chosen], dtype.as_numpy_dtype), [rows], dtype
        )
        return tf.ensure_shape(values, [rows.shape[0], *array.shape[1:]])

    parts = None if split.parts is None else read(split.parts, tf.int32)
    return read(split.points, tf.float32), read(split.labels, tf.int32), parts


def _take(
    points: tf.Tensor, parts: tf.Tensor | None, num_points: int, seed: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Real points: at random or, without a seed, the first. A cloud with too few is filled up."""
    real = coordinates.real_points(points)
    takes_all = num_points >= points.shape[1]
    draws = 0.0 if seed is None or takes_all else tf.random.stateless_uniform(tf.shape(real), seed)
    ranked = tf.math.top_k(tf.where(real, draws, -1.0), min(num_points, points.shape[1])).indices
    lengths = tf.reduce_sum(tf.cast(real, tf.int32), axis=1)
    rows = tf.gather(ranked, tf.range(num_points) % tf.maximum(lengths, 1)[:, None], batch_dims=1)
    points = preprocessing.densify(tf.gather(points, rows, batch_dims=1), lengths)
    return points, None if parts is None else tf.gather(parts, rows, batch_dims=1)


def _batch(split: Split, points: tf.Tensor, labels: tf.Tensor, parts: tf.Tensor | None) -> Batch:
    if parts is None:
        return points, labels
    return {"points": points, "category": labels} if split.has_categories else points, parts
