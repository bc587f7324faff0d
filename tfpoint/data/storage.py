"""Gathers a split block by block: in memory or, if it is large or slow to read, in the cache."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from tfpoint.data.cache import cached_folder, require_space
from tfpoint.data.progress import progress_bar
from tfpoint.data.splits import Split
from tfpoint.errors import InputError

MOST_BYTES_IN_MEMORY = 2**30
MOST_POINTS_IN_SPLIT = 2**33
MOST_POINTS_IN_CLOUD = 2**24
POINTS_IN_BLOCK = 2**20
# Raise it when a reader's output changes, so that what is cached is made again.
FORMAT_VERSION = 1
DTYPES = {"points": np.dtype("<f4"), "labels": np.dtype("<i4"), "parts": np.dtype("<i4")}


@dataclass(frozen=True)
class Size:
    clouds: int
    points: int
    channels: int
    has_parts: bool

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each of the split's arrays."""
        shapes = {"points": (self.clouds, self.points, self.channels), "labels": (self.clouds,)}
        return shapes | ({"parts": (self.clouds, self.points)} if self.has_parts else {})

    @property
    def bytes(self) -> int:
        return sum(math.prod(shape) * DTYPES[key].itemsize for key, shape in self.shapes.items())

    @property
    def clouds_in_block(self) -> int:
        return max(POINTS_IN_BLOCK // self.points, 1)


class Reader(Protocol):
    """One split's files. The `repr` must cover every setting that changes what is read."""

    def files(self) -> Sequence[Path]: ...

    def measure(self) -> Size: ...

    def blocks(self, size: Size) -> Iterator[Split]:
        """Every cloud in order, at most `size.clouds_in_block` at a time."""


def read(reader: Reader, origin: Path, split: str) -> Split:
    """The split in memory if it is small, and otherwise as `convert` gives it."""
    size = _measure(reader, origin, split)
    if size.bytes > MOST_BYTES_IN_MEMORY:
        return convert(reader, origin, split, variant=f"{size.points}x{size.channels}")
    arrays = {key: np.empty(shape, DTYPES[key]) for key, shape in size.shapes.items()}
    start = 0
    for block in reader.blocks(size):
        for key, array in arrays.items():
            array[start : start + len(block)] = getattr(block, key)
        start += len(block)
    return Split(arrays["points"], arrays["labels"], arrays.get("parts"))


def convert(reader: Reader, origin: Path, split: str, variant: str = "all") -> Split:
    """The split mapped from the cache, where it is written again only if its files have changed.

    Args:
        origin: the release's path. With `split` and `variant` it names the cache's entry.
    """
    with cached(
        origin,
        f"{split}-{variant}",
        reader.files(),
        reader,
        lambda folder: _write(reader, origin, split, folder),
    ) as folder:
        parts = folder / "parts.npy"
        return Split(
            np.load(folder / "points.npy", mmap_mode="r"),
            np.load(folder / "labels.npy"),
            np.load(parts, mmap_mode="r") if parts.exists() else None,
        )


@contextmanager
def cached(
    origin: Path,
    variant: str,
    files: Sequence[Path],
    settings: object,
    fill: Callable[[Path], None],
) -> Iterator[Path]:
    """A folder to read, which `fill` writes again if the files or the settings' `repr` change."""
    stamps = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    name = f"{origin.name[:64]}-{_digest(origin)}-{variant}"
    folder = cached_folder(name, _digest((FORMAT_VERSION, settings, stamps)), fill)
    try:
        yield folder
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{folder} is damaged ({error}). Delete it, and it is made again."
        ) from None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _measure(reader: Reader, origin: Path, split: str) -> Size:
    size = reader.measure()
    if not size.clouds:
        raise InputError(f"{origin} holds no {split} clouds.")
    if size.points > MOST_POINTS_IN_CLOUD or size.clouds * size.points > MOST_POINTS_IN_SPLIT:
        raise InputError(
            f"{origin} has {size.clouds:,} {split} clouds of {size.points:,} points, past the "
            f"limit of {MOST_POINTS_IN_CLOUD:,} points a cloud or {MOST_POINTS_IN_SPLIT:,} a split."
        )
    return size


def _write(reader: Reader, origin: Path, split: str, folder: Path) -> None:
    size = _measure(reader, origin, split)
    require_space(folder, size.bytes, f"The {split} split of {origin}")
    # Appending keeps memory flat, which writing through a map would not.
    with ExitStack() as stack:
        advance = stack.enter_context(progress_bar(f"Converting the {split} split"))
        files = {
            key: stack.enter_context((folder / f"{key}.npy").open("wb")) for key in size.shapes
        }
        for key, shape in size.shapes.items():
            header = {"descr": DTYPES[key].str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(files[key], header)
        for block in reader.blocks(size):
            for key, file in files.items():
                file.write(np.ascontiguousarray(getattr(block, key), DTYPES[key]).data)
            advance(len(block), size.clouds)
