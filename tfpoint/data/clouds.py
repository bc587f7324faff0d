"""A user's own arrays as a data set."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfpoint import preprocessing
from tfpoint.ops import arguments


def from_clouds(
    clouds: Iterable[Any],
    labels: Sequence[Any] | np.ndarray | None = None,
    *,
    num_points: int = 1024,
    batch_size: int = 32,
    shuffle: bool | None = None,
    seed: int | None = None,
) -> tf.data.Dataset:
    """Makes batches for `fit`, `evaluate` or `predict` from clouds of any size, units and origin.

    Args:
        clouds: arrays `[N, 3 + C]`; N may differ. Each is centred and scaled in float64, and
            resampled to `num_points`. Points that are not finite are dropped.
        labels: an integer for each cloud, or an array `[N]` of them for each cloud's points.
        shuffle: anew in each epoch. By default, only if there are labels.
    """
    num_points = arguments.positive_int("num_points", num_points)
    batch_size = arguments.positive_int("batch_size", batch_size)
    clouds = [_check_cloud(number, cloud) for number, cloud in enumerate(clouds)]
    channels = {cloud.shape[1] for cloud in clouds}
    if len(channels) != 1:
        raise ValueError(
            f"clouds must be one or more, with equal channels; received {sorted(channels)}."
        )
    spec = tf.TensorSpec([None, *channels], tf.float64)

    @tf.function(input_signature=[spec], autograph=False)
    def prepare(cloud: tf.Tensor) -> list[tf.Tensor]:
        normalized = preprocessing.normalize(cloud[None], None)
        return [part[0] for part in preprocessing.sample(normalized, num_points)]

    with tf.device("CPU"):
        prepared = [prepare(cloud.astype(np.float64)) for cloud in clouds]
    points, rows = (np.stack(part) for part in zip(*prepared, strict=True))
    dataset = tf.data.Dataset.from_tensor_slices(
        points if labels is None else (points, _pick(labels, clouds, rows))
    )
    if labels is not None if shuffle is None else shuffle:
        dataset = dataset.shuffle(len(points), seed)
    return dataset.batch(batch_size).prefetch(2)


def _check_cloud(number: int, cloud: Any) -> np.ndarray:
    cloud = np.asarray(cloud)
    if cloud.ndim != 2 or cloud.shape[1] < 3 or cloud.dtype.kind not in "fiu":
        raise ValueError(
            f"clouds[{number}] must be numbers of shape [N, 3 + C]; "
            f"received {cloud.dtype} {list(cloud.shape)}."
        )
    if not np.isfinite(cloud).all(axis=1).any():
        raise ValueError(f"clouds[{number}] has no finite point.")
    return cloud


def _pick(
    labels: Sequence[Any] | np.ndarray, clouds: list[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """The labels of the clouds, or of the points that were sampled."""
    arrays = [np.asarray(label) for label in labels]
    if len(arrays) != len(clouds):
        raise ValueError(
            f"labels must be as many as clouds; received {len(arrays)} and {len(clouds)}."
        )
    if any(label.dtype.kind not in "fiub" for label in arrays):
        raise TypeError("labels must be numbers; np.unique(names, return_inverse=True) makes them.")
    if all(label.size == 1 for label in arrays):
        return np.array([label.item() for label in arrays])
    for number, (label, cloud) in enumerate(zip(arrays, clouds, strict=True)):
        if label.shape != (len(cloud),):
            raise ValueError(
                f"labels[{number}] must have one entry for each of {len(cloud)} points; "
                f"received shape {list(label.shape)}."
            )
    return np.stack([label[chosen] for label, chosen in zip(arrays, rows, strict=True)])
