"""The HDF5 shards that PointNet's authors released, and the lists beside them."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from tfpoint.data import text
from tfpoint.data.blocks import make_block
from tfpoint.data.splits import Split
from tfpoint.data.storage import Size
from tfpoint.errors import InputError

RELEASED_POINTS = 2048


def find_shards(folder: Path, split: str, list_name: str) -> list[Path]:
    """The shards that the split's list names or, without a list, those that the folder holds."""
    listing = folder / list_name
    if listing.exists():
        # The lists carry the path at which their maker kept the files.
        names = [PureWindowsPath(line).name for line in text.read_lines(listing)]
        text.require_distinct(listing, names)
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
            reason = f"{list_name} names it" if listing.exists() else "later shards are there"
            raise InputError(f"{folder / name} is missing, but {reason}.")
    return [folder / name for name in names]


def has_key(shard: Path, key: str) -> bool:
    with _open(shard) as file:
        return key in file


def stored_points(shard: Path) -> int:
    """How many points each of a shard's clouds has."""
    return _shape(shard)[1]


def departures(shard: Path) -> list[str]:
    """How a shard differs from those of the releases."""
    with _open(shard) as file:
        clouds = _clouds(file, shard)
        found = []
        if clouds.shape[1] != RELEASED_POINTS:
            found.append(f"{clouds.shape[1]:,} stored points a shape, not {RELEASED_POINTS:,}")
        if clouds.dtype.itemsize < 4:
            found.append(f"{clouds.dtype} coordinates, not float32")
        return found


@dataclass(frozen=True)
class Shards:
    """Reads the keys `data` and `label`, and as needed `normal` and `pid`.

    Attributes:
        classes: the label that each stored label stands for.
        num_points: how many to keep from the start of each cloud; by default all.
        part_counts: of each category, if the shards have part labels.
    """

    paths: Sequence[Path]
    classes: Sequence[int]
    num_points: int | None
    normals: bool
    part_counts: Sequence[int] = ()
    normalize: bool = False

    def files(self) -> Sequence[Path]:
        return self.paths

    def measure(self) -> Size:
        shapes = [_shape(shard) for shard in self.paths]
        points = self.num_points or shapes[0][1]
        for shard, (_, stored, _) in zip(self.paths, shapes, strict=True):
            if stored < points and self.num_points:
                raise InputError(
                    f"{shard} holds {stored} points a cloud, fewer than the {points} asked for."
                )
            if stored != points and not self.num_points:
                raise InputError(
                    f"{shard} holds {stored} points a cloud, but {self.paths[0].name} {points}."
                )
        clouds = sum(shape[0] for shape in shapes)
        return Size(clouds, points, 6 if self.normals else 3, bool(self.part_counts))

    def blocks(self, size: Size) -> Iterator[Split]:
        for shard in self.paths:
            with _open(shard) as file:
                arrays = self._arrays(file, shard)
                for start in range(0, len(arrays["data"]), size.clouds_in_block):
                    yield self._block(arrays, shard, start, size)

    def _arrays(self, file: h5py.File, shard: Path) -> dict[str, h5py.Dataset]:
        arrays = {"data": _clouds(file, shard)}
        count, points, _ = arrays["data"].shape
        shapes: dict[str, list[tuple[int, ...]]] = {"label": [(count,), (count, 1)]}
        if self.normals:
            shapes["normal"] = [(count, points, 3)]
        if self.part_counts:
            shapes["pid"] = [(count, points)]
        for key, allowed in shapes.items():
            arrays[key] = _numbers(file, shard, key)
            if arrays[key].shape not in allowed:
                raise InputError(
                    f"{shard}: '{key}' has shape {arrays[key].shape}, but there are {count} clouds "
                    f"of {points} points."
                )
        for key, array in arrays.items():
            if not is_written(array):
                raise InputError(f"{shard}: some of '{key}' was never written.")
        return arrays

    def _block(self, arrays: dict[str, h5py.Dataset], shard: Path, start: int, size: Size) -> Split:
        def locate(row: int) -> str:
            return f"{shard}: cloud {start + row}"

        rows = slice(start, start + size.clouds_in_block)
        labels = arrays["label"][rows].ravel()
        if not (known := np.isin(labels, np.arange(len(self.classes)))).all():
            raise InputError(
                f"{locate(int(known.argmin()))} has label {labels[known.argmin()]}, but the labels "
                f"run from 0 to {len(self.classes) - 1}."
            )
        columns = [arrays[key][rows, : size.points] for key in ("data", "normal") if key in arrays]
        return make_block(
            np.concatenate(columns, axis=2, dtype=np.float32),
            np.array(self.classes)[labels.astype(int)],
            locate,
            parts=arrays["pid"][rows, : size.points] if self.part_counts else None,
            part_counts=self.part_counts,
            normalize=self.normalize,
        )


@contextmanager
def _open(shard: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(shard, "r") as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{shard} is cut off, damaged or no HDF5 file: {cause}") from None


def _shape(shard: Path) -> tuple[int, ...]:
    with _open(shard) as file:
        return _clouds(file, shard).shape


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


def is_written(array: h5py.Dataset) -> bool:
    """HDF5 reads as zeros what its writer announced and never stored."""
    if array.chunks is None:
        return array.is_virtual or array.id.get_storage_size() >= array.nbytes
    chunks = (math.ceil(size / step) for size, step in zip(array.shape, array.chunks, strict=True))
    return array.id.get_num_chunks() >= math.prod(chunks)
