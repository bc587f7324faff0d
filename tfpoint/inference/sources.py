"""Turns files, folders and arrays into the raw clouds that a model needs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfpoint import io
from tfpoint.description import Description
from tfpoint.errors import InputError
from tfpoint.paths import as_path
from tfpoint.preprocessing import MOST_SAMPLES


@dataclass(frozen=True)
class Source:
    """`points` is float64 `[N, raw columns]`. Of a mesh, they are drawn from its surface."""

    name: str
    points: np.ndarray
    file: Path | None = None
    cloud: io.Cloud | None = None
    is_surface: bool = False


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def read_all(sources: Iterable[Any], description: Description) -> Iterator[Source | InputError]:
    """Each cloud in turn, or why it cannot be used. A folder stands for its files."""
    for number, source in enumerate(sources):
        entries = [source]
        if is_path(source) and as_path(source).is_dir():
            entries = io.find_files(as_path(source))
            if not entries:
                yield InputError(f"{source} holds no point-cloud or mesh files.")
        for entry in entries:
            try:
                yield _read(entry, f"Cloud {number}", description)
            except InputError as error:
                yield error


def _read(source: Any, name: str, description: Description) -> Source:
    file, channels = None, description.channels
    if is_path(source):
        file = as_path(source)
        source, name = io.read(file), str(file)
        lacks = any(getattr(source, feature) is None for feature in channels.features)
        if lacks and description.task == "segmentation":
            # A table with no header may end in labels, as those of the training did.
            with suppress(InputError):
                source = io.read(file, labelled=True)
    if isinstance(source, io.Cloud):
        seen = source.surface(MOST_SAMPLES * description.num_points)
        return Source(name, channels.raw_columns(seen, name), file, source, seen is not source)
    try:
        points = np.asarray(source)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None
    if points.ndim != 2 or points.shape[1] < 3 or points.dtype.kind not in "fiu":
        raise InputError(
            f"{name} must be a path, or numbers of shape [N, {channels.raw_count}]; "
            f"received {points.dtype} {list(points.shape)}."
        )
    if points.shape[0] == 3 and points.shape[1] > 2 * channels.raw_count + 3:
        raise InputError(f"{name} has shape {list(points.shape)}. Points go first: transpose it.")
    if points.shape[1] < channels.raw_count:
        needed = " and ".join(channels.features) or "channels"
        raise InputError(
            f"{name} is missing {needed}: the model takes {channels.raw_count} columns, "
            f"and it has {points.shape[1]}."
        )
    return Source(name, points[:, : channels.raw_count].astype(np.float64, copy=False))
