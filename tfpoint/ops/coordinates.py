"""Tells real points from padding, and moves clouds to where float32 is precise."""

import tensorflow as tf

SNAP_STEP = 2.0**-16


def first_of(counts: tf.Tensor, size: int | tf.Tensor) -> tf.Tensor:
    """bool `[..., size]`, true in each row's first `counts [...]` places.

    TensorFlow does most int32 work on the host, even beside a GPU. So here, as wherever indices are
    computed with, they are int64.
    """
    return tf.range(size, dtype=tf.int64) < tf.cast(counts, tf.int64)[..., None]


def real_points(rows: tf.Tensor, lengths: tf.Tensor | None = None) -> tf.Tensor:
    """bool `[B, N]`: the finite rows within each cloud's length."""
    real = tf.reduce_all(tf.math.is_finite(rows), axis=-1)
    return real if lengths is None else real & first_of(lengths, tf.shape(rows)[1])


def bounds(xyz: tf.Tensor, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The corners `[B, 1, 3]` of the box around the real points; zeros if there are none."""
    # Points go last, since TensorFlow reduces the last axis several times faster.
    axes, real = tf.transpose(tf.stop_gradient(xyz), [0, 2, 1]), real[:, None]
    low = tf.reduce_min(tf.where(real, axes, xyz.dtype.max), axis=-1)[:, None]
    high = tf.reduce_max(tf.where(real, axes, xyz.dtype.min), axis=-1)[:, None]
    return tf.where(low <= high, low, 0), tf.where(low <= high, high, 0)


def local_origin(xyz: tf.Tensor, lengths: tf.Tensor | None = None) -> tf.Tensor:
    """`[B, 1, 3]`: the middle of each cloud, on the axes where it lies far from zero.

    It is exact, so neither the points' order nor the backend changes it. A cloud near zero stays
    where it is, and so gives the same answers in float64 as in float32.
    """
    low, high = bounds(xyz, real_points(xyz, lengths))
    middle = low / 2 + high / 2
    return tf.where(tf.abs(middle) > tf.reduce_max(high - low, -1, keepdims=True), middle, 0)


def to_float32(xyz: tf.Tensor, lengths: tf.Tensor | None, *others: tf.Tensor) -> list[tf.Tensor]:
    """Casts `xyz` and the clouds searched against it. If any is float64, all are centred first."""
    clouds = [xyz, *others]
    if all(cloud.dtype == tf.float32 for cloud in clouds):
        return clouds
    clouds = [tf.cast(cloud, tf.float64) for cloud in clouds]
    origin = local_origin(clouds[0], lengths)
    return [tf.cast(cloud - origin, tf.float32) for cloud in clouds]


def to_unit_sphere(xyz: tf.Tensor, counted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Centres and scales each cloud by its `counted [B, N]` points, in float64.

    Returns float32 `[B, N, 3]`, snapped to multiples of `SNAP_STEP` so that rounding in the mean
    changes nothing, and the float64 means `[B, 3]` and radii `[B]`.
    """
    axes, counted = tf.transpose(tf.cast(xyz, tf.float64), [0, 2, 1]), counted[:, None]
    count = tf.reduce_sum(tf.cast(counted, tf.float64), -1, keepdims=True)
    # Measured from a corner, identical points are exactly zero, where their mean need not be exact.
    corner = tf.stop_gradient(
        tf.reduce_max(tf.where(counted, axes, tf.float64.min), -1, keepdims=True)
    )
    axes -= corner
    mean = tf.reduce_sum(tf.where(counted, axes, 0), -1, keepdims=True) / count
    axes -= mean
    squares = tf.reduce_sum(tf.square(tf.where(counted, axes, 0)), axis=1, keepdims=True)
    squared_radius = tf.reduce_max(squares, -1, keepdims=True)
    axes *= tf.math.rsqrt(tf.where(squared_radius > 0, squared_radius, 1))
    # Adding the step to the grid is exact, leaves no negative zero, and lets gradients through.
    axes += tf.stop_gradient(tf.round(axes / SNAP_STEP) * SNAP_STEP - axes)
    unit = tf.transpose(tf.cast(axes, tf.float32), [0, 2, 1])
    return unit, (corner + mean)[..., 0], tf.sqrt(squared_radius[:, 0, 0])
