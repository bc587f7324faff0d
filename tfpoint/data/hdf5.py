"""The HDF5 shards that PointNet's authors released, and the text files beside them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from tfpoint.data.splits import Split
from tfpoint.errors import InputError

# A split is held in memory. This is 6 GB, and 25 times ModelNet40 at 2,048 points.
MOST_POINTS = 2**29


def read_lines(path: Path) -> list[str]:
    """The lines that hold anything, stripped."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    return [line.strip() for line in text.splitlines() if line.strip()]


def find_shards(folder: Path, split: str) -> list[Path]:
    """The shards that the split's list names or, without a list, those that the folder holds."""
    listing = folder / f"{split}_files.txt"
    if listing.exists():
        # The lists carry the path at which their maker kept the files.
        names = [PureWindowsPath(line).name for line in read_lines(listing)]
        if len(set(names)) < len(names):
            raise InputError(f"{listing} names a file twice.")
    else:
        matches = (
            re.fullmatch(rf"ply_data_{split}(\d{{1,4}})\.h5", path.name)
            for path in folder.iterdir()
        )
        last = max((int(match[1]) for match in matches if match), default=-1)
        names = [f"ply_data_{split}{number}.h5" for number in range(last + 1)]
    if not names:
        raise InputError(
            f"{folder} has no {split} files; expected ply_data_{split}0.h5 and so on, "
            f"listed in {listing.name}."
        )
    for name in names:
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} is missing; it is one of the {split} files.")
    return [folder / name for name in names]


def stored_points(shard: Path) -> int:
    """How many points each of a shard's clouds has."""
    with _open(shard) as file:
        return _clouds(file, shard).shape[1]


def read_split(shards: list[Path], num_points: int, num_classes: int) -> Split:
    """Reads the first `num_points` of every cloud, as the benchmark's protocol does."""
    points: list[np.ndarray] = []
    labels = []
    for shard in shards:
        with _open(shard) as file:
            clouds = _clouds(file, shard)
            if clouds.shape[1] < num_points:
                raise InputError(
                    f"{shard} holds {clouds.shape[1]} points a cloud, "
                    f"fewer than the {num_points} asked for."
                )
            if (sum(map(len, points)) + len(clouds)) * num_points > MOST_POINTS:
                raise InputError(
                    f"{shard} takes its split past the limit of {MOST_POINTS:,} points."
                )
            labels.append(_labels(file, shard, len(clouds), num_classes))
            points.append(clouds[:, :num_points].astype(np.float32))
        empty = ~np.isfinite(points[-1]).all(axis=2).any(axis=1)
        if empty.any():
            raise InputError(f"{shard}: cloud {empty.argmax()} has no finite point.")
    if not sum(map(len, points)):
        raise InputError(f"{shards[0]} holds no clouds.")
    return Split(np.concatenate(points), np.concatenate(labels))


@contextmanager
def _open(shard: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(shard, "r") as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{shard} is cut off, damaged or no HDF5 file: {error}") from None


def _numbers(file: h5py.File, shard: Path, key: str) -> h5py.Dataset:
    if key not in file:
        raise InputError(f"{shard} has no key '{key}'; it holds {sorted(file)}.")
    if not isinstance(file[key], h5py.Dataset) or file[key].dtype.kind not in "fiu":
        raise InputError(f"{shard}: '{key}' must be an array of numbers.")
    return file[key]


def _clouds(file: h5py.File, shard: Path) -> h5py.Dataset:
    clouds = _numbers(file, shard, "data")
    if clouds.ndim != 3 or clouds.shape[2] != 3 or clouds.shape[1] == 0:
        raise InputError(
            f"{shard}: 'data' must have shape [clouds, points, 3]; it has {clouds.shape}."
        )
    return clouds


def _labels(file: h5py.File, shard: Path, count: int, num_classes: int) -> np.ndarray:
    stored = _numbers(file, shard, "label")
    if stored.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{shard}: 'label' has shape {stored.shape}, but there are {count} clouds."
        )
    labels = stored[()].reshape(count)
    known = np.isin(labels, np.arange(num_classes))
    if not known.all():
        raise InputError(
            f"{shard}: cloud {known.argmin()} has label {labels[known.argmin()]}, but the labels "
            f"run from 0 to {num_classes - 1}."
        )
    return labels.astype(np.int32)
