"""Random changes to a batch of training clouds."""

import math
from dataclasses import dataclass

import tensorflow as tf

MOST_TILT_DEVIATIONS = 3


@dataclass(frozen=True)
class Augmentation:
    """What to do to clouds that fill the unit sphere, Y up. The default does nothing.

    There is no shift and no overall scale, since the models undo both.

    Attributes:
        stretch: each axis is scaled by a factor from 1 / stretch to stretch.
        mirror: X changes sign in half of the clouds.
        rotate: by any angle about the up axis.
        tilt: the deviation, in radians, of a small rotation about each axis.
        jitter: the deviation of Gaussian noise on each coordinate.
        occasional_jitter: half of the clouds get such noise, with a deviation from 0 to this.
        dropout: up to this share of a cloud's points is dropped. They become copies of its first
            point, which the layers count once.
    """

    stretch: float = 1.0
    mirror: bool = False
    rotate: bool = False
    tilt: float = 0.0
    jitter: float = 0.0
    dropout: float = 0.0
    occasional_jitter: float = 0.0

    def __call__(
        self,
        points: tf.Tensor,
        seed: tf.Tensor,
        parts: tf.Tensor | None = None,
        *,
        normals: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Returns the changed `points [B, N, 3 + C]`, and the `parts [B, N]` that go with them.

        The same `seed`, of two integers, gives the same result. With `normals`, channels 3 to 5
        stay perpendicular to the surface. Other channels are untouched.
        """
        seeds = iter(tf.unstack(tf.random.split(seed, 8)))
        clouds, size = tf.shape(points)[0], tf.shape(points)[1]

        def uniform(
            rows: int | tf.Tensor, columns: int, low: float = 0, high: float = 1
        ) -> tf.Tensor:
            return tf.random.stateless_uniform([clouds, rows, columns], next(seeds), low, high)

        factors, turns = tf.ones([1, 1, 3]), []
        if self.stretch != 1:
            factors *= self.stretch ** uniform(1, 3, -1, 1)
        if self.mirror:
            factors *= tf.where(uniform(1, 1) < 0.5, [-1.0, 1.0, 1.0], 1.0)
        if self.rotate:
            turns.append((1, uniform(1, 1, 0, 2 * math.pi)))
        if self.tilt:
            deviations = tf.random.stateless_normal([3, clouds, 1, 1], next(seeds))
            deviations = tf.clip_by_value(deviations, -MOST_TILT_DEVIATIONS, MOST_TILT_DEVIATIONS)
            turns += enumerate(tf.unstack(self.tilt * deviations))

        xyz, extra = _turn(points[..., :3] * factors, turns), points[..., 3:]
        if self.jitter or self.occasional_jitter:
            noise, deviation = tf.random.stateless_normal(tf.shape(xyz), next(seeds)), self.jitter
            if self.occasional_jitter:
                deviation += self.occasional_jitter * tf.nn.relu(uniform(1, 1, -1, 1))
            xyz += deviation * noise
        if normals:
            turned = tf.math.l2_normalize(_turn(extra[..., :3] / factors, turns), axis=-1)
            extra = tf.concat([turned, extra[..., 3:]], axis=-1)
        points = tf.concat([xyz, extra], axis=-1)
        if self.dropout:
            dropped = uniform(size, 1) < uniform(1, 1, 0, self.dropout)
            points = tf.where(dropped, points[:, :1], points)
            parts = None if parts is None else tf.where(dropped[..., 0], parts[:, :1], parts)
        return points, parts


def _turn(vectors: tf.Tensor, turns: list[tuple[int, tf.Tensor]]) -> tf.Tensor:
    """Rotates `vectors [B, N, 3]` about each axis in turn, by its angles `[B, 1, 1]`."""
    if not turns:
        return vectors
    columns = tf.split(vectors, 3, axis=-1)
    for axis, angle in turns:
        cos, sin = tf.cos(angle), tf.sin(angle)
        first, second = (axis + 1) % 3, (axis + 2) % 3
        columns[first], columns[second] = (
            cos * columns[first] - sin * columns[second],
            sin * columns[first] + cos * columns[second],
        )
    return tf.concat(columns, axis=-1)
