"""Writes a cloud with its predicted labels."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tfpoint.io import las, ply, tables
from tfpoint.io.checks import Unusable, naming
from tfpoint.io.cloud import Cloud
from tfpoint.paths import as_path

OUTPUT_SUFFIXES = (".ply", *las.SUFFIXES, ".csv")
_TAKEN = "already exists, and is never overwritten. Remove it, or choose another place"


def write_labels(
    source: str | os.PathLike[str] | None,
    cloud: Cloud,
    labels: np.ndarray,
    confidence: np.ndarray,
    target: str | os.PathLike[str],
) -> None:
    """Writes a new file, whole or not at all, from which `read` gives `labels` back.

    Args:
        source: the file that `cloud` was read from, if any. From LAS or LAZ to either, its header
            and every field are kept.
        cloud: the points, with the channels to keep.
        labels: `[N]`, integers or words.
        confidence: `[N]`.
        target: a path with one of `OUTPUT_SUFFIXES`. Its folder is made if need be.

    Raises:
        InputError: `target` exists, has another suffix, or cannot be written.
    """
    target = as_path(target)
    original = as_path(source or "")
    labels, confidence = np.asarray(labels), np.asarray(confidence, np.float32)
    if labels.dtype.kind not in "iu":
        labels = labels.astype(str, copy=False)
    for name, values in ("labels", labels), ("confidence", confidence):
        if values.shape != (len(cloud.xyz),):
            raise ValueError(
                f"{name} must have shape [{len(cloud.xyz)}]; received {list(values.shape)}."
            )
    suffix = target.suffix.lower()
    with naming(target, "written"):
        if suffix not in OUTPUT_SUFFIXES:
            raise Unusable(f"must end in one of {' '.join(OUTPUT_SUFFIXES)}")
        with _new_file(target) as file:
            if suffix == ".ply":
                ply.write(file, cloud, labels, confidence)
            elif suffix == ".csv":
                tables.write(file, cloud, labels, confidence)
            elif original.suffix.lower() in las.SUFFIXES:
                las.write_copy(file, original, labels, confidence, compress=suffix == ".laz")
            else:
                las.write(file, cloud, labels, confidence, compress=suffix == ".laz")


@contextmanager
def _new_file(target: Path) -> Iterator[BinaryIO]:
    if os.path.lexists(target):
        raise Unusable(_TAKEN)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        with partial.open("x+b") as file:
            yield file
        try:
            target.hardlink_to(partial)  # Unlike a rename, it fails if the name was just taken.
        except FileExistsError:
            raise Unusable(_TAKEN) from None
        except OSError:  # FAT and some network drives have no links.
            partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)
