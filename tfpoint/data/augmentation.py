"""Random changes to a batch of training clouds."""

import math
from dataclasses import dataclass

import tensorflow as tf


@dataclass(frozen=True)
class Augmentation:
    """What to do to clouds that fill the unit sphere, Y up. The default does nothing.

    There is no shift and no overall scale, since the models undo both.

    Attributes:
        stretch: each axis is scaled by a factor from 1 / stretch to stretch.
        mirror: X changes sign in half of the clouds.
        rotate: by any angle about the up axis.
        jitter: the deviation of Gaussian noise on each coordinate.
        dropout: up to this share of a cloud's points is dropped. They become copies of its first
            point, which the layers count once.
    """

    stretch: float = 1.0
    mirror: bool = False
    rotate: bool = False
    jitter: float = 0.0
    dropout: float = 0.0

    def __call__(self, points: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Changes `points [B, N, 3]`. The same `seed`, of two integers, gives the same result."""
        seeds = iter(tf.unstack(tf.random.split(seed, 6)))
        shape = tf.shape(points)

        def uniform(
            rows: int | tf.Tensor, columns: int, low: float = 0, high: float = 1
        ) -> tf.Tensor:
            return tf.random.stateless_uniform([shape[0], rows, columns], next(seeds), low, high)

        if self.stretch != 1:
            points *= self.stretch ** uniform(1, 3, -1, 1)
        if self.mirror:
            points *= tf.where(uniform(1, 1) < 0.5, [-1.0, 1.0, 1.0], 1.0)
        if self.rotate:
            angle = uniform(1, 1, 0, 2 * math.pi)
            cos, sin = tf.cos(angle), tf.sin(angle)
            x, y, z = tf.split(points, 3, axis=-1)
            points = tf.concat([cos * x + sin * z, y, cos * z - sin * x], axis=-1)
        if self.jitter:
            points += tf.random.stateless_normal(shape, next(seeds), stddev=self.jitter)
        if self.dropout:
            dropped = uniform(shape[1], 1) < uniform(1, 1, 0, self.dropout)
            points = tf.where(dropped, points[:, :1], points)
        return points
