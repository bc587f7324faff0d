"""Splits as `tf.data` pipelines of `(points, labels)`."""

import tensorflow as tf

from tfpoint.data.augmentation import Augmentation
from tfpoint.data.splits import Split
from tfpoint.ops import arguments


def steps_per_epoch(split: Split, batch_size: int) -> int:
    return max(len(split) // arguments.positive_int("batch_size", batch_size), 1)


def training_batches(
    split: Split, batch_size: int = 32, augmentation: Augmentation | None = None, *, seed: int = 0
) -> tf.data.Dataset:
    """One epoch, shuffled and augmented anew each time that it is read.

    Every batch is full, since a short one has poor batch statistics; the few clouds left over
    differ from epoch to epoch. A split smaller than a batch is one batch.
    """
    steps, size = steps_per_epoch(split, batch_size), min(batch_size, len(split))
    with tf.device("CPU"):
        points, labels = tf.constant(split.points), tf.constant(split.labels)
    augment = augmentation or Augmentation()

    def epoch(epoch_seed: tf.Tensor) -> tf.data.Dataset:
        order = tf.argsort(
            tf.random.stateless_uniform([len(split)], [epoch_seed, 0], dtype=tf.float64)
        )
        batches = tf.data.Dataset.from_tensor_slices(
            tf.reshape(order[: steps * size], [steps, size])
        )
        return batches.enumerate(1).map(
            lambda step, rows: (
                augment(tf.gather(points, rows), tf.stack([epoch_seed, step])),
                tf.gather(labels, rows),
            )
        )

    epochs = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
    return epochs.flat_map(epoch).apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2)


def evaluation_batches(split: Split, batch_size: int = 32) -> tf.data.Dataset:
    """Every cloud once, in order and unchanged."""
    clouds = tf.data.Dataset.from_tensor_slices((split.points, split.labels))
    return clouds.batch(arguments.positive_int("batch_size", batch_size)).prefetch(2)
