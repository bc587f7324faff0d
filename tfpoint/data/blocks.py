"""Checks the clouds that a reader found, and puts them in the form that `Split` describes."""

from collections.abc import Callable, Sequence

import numpy as np

from tfpoint.data.splits import NO_PART, Split
from tfpoint.errors import InputError

# Says where a block's cloud came from, given its row.
Locate = Callable[[int], str]


def make_block(
    points: np.ndarray,
    labels: np.ndarray,
    locate: Locate,
    *,
    parts: np.ndarray | None = None,
    part_counts: Sequence[int] = (),
    first_part: int | None = None,
    normalize: bool = False,
) -> Split:
    """Moves points that are not finite to their cloud's end, as NaN.

    Args:
        first_part: the number from which each category counts its parts in `parts`. By default
            they run through the categories, as they do in the result.
        normalize: centre each cloud and scale it to the unit sphere, which augmentation assumes.
    """
    real = np.isfinite(points).all(axis=2)
    if not (usable := real.any(axis=1)).all():
        raise InputError(f"{locate(int(usable.argmin()))} has no finite point.")
    if parts is not None:
        parts = _global_parts(parts, real, labels, part_counts, first_part, locate)
    if not real.all():
        points = np.where(real[..., None], points, np.nan)
        clouds, order = np.arange(len(real))[:, None], np.argsort(~real, axis=1, kind="stable")
        points, parts = points[clouds, order], None if parts is None else parts[clouds, order]
    if normalize:
        points = _to_unit_sphere(points)
    return Split(points.astype(np.float32, copy=False), labels.astype(np.int32), parts)


def _global_parts(
    parts: np.ndarray,
    real: np.ndarray,
    labels: np.ndarray,
    part_counts: Sequence[int],
    first_part: int | None,
    locate: Locate,
) -> np.ndarray:
    counts = np.array(part_counts)
    count, offset = counts[labels, None], (counts.cumsum() - counts)[labels, None]
    first = offset if first_part is None else np.full_like(offset, first_part)
    wrong = real & ~((parts >= first) & (parts < first + count) & (parts == np.floor(parts)))
    if wrong.any():
        cloud, point = np.argwhere(wrong)[0]
        raise InputError(
            f"{locate(cloud)} has part label {parts[cloud, point]:g}, outside its category, whose "
            f"parts run from {first[cloud, 0]} to {first[cloud, 0] + count[cloud, 0] - 1}."
        )
    return np.where(real, parts - first + offset, NO_PART).astype(np.int32)


def _to_unit_sphere(points: np.ndarray) -> np.ndarray:
    # In NumPy: running a TensorFlow op would fix its devices before a training has chosen them.
    points = points.astype(np.float64)
    xyz = points[..., :3]
    xyz -= np.nanmean(xyz, axis=1, keepdims=True)
    radius = np.sqrt(np.nanmax(np.einsum("bna,bna->bn", xyz, xyz), axis=1))
    xyz /= np.where(radius > 0, radius, 1)[:, None, None]
    return points
