"""One entry to every format."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfpoint.io import arrays, labels, las, meshes, pcd, ply, side_labels, tables
from tfpoint.io.checks import Unusable, naming, require_within_limits
from tfpoint.io.cloud import Cloud
from tfpoint.paths import as_path

_SELF_DESCRIBING: dict[str, Callable[[Path], Cloud]] = {
    ".ply": ply.read,
    ".pcd": pcd.read,
    ".off": meshes.read_off,
    ".obj": meshes.read_obj,
    ".stl": meshes.read_stl,
    ".las": las.read,
    ".laz": las.read,
}
# Their columns may lack names, so they must be told whether the last holds labels.
_TABULAR: dict[str, Callable[[Path, bool], Cloud]] = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv"), tables.read),
}
SUFFIXES = (*_SELF_DESCRIBING, *_TABULAR)


def read(path: str | os.PathLike[str], *, labelled: bool = False) -> Cloud:
    """Reads a cloud or a mesh, in the format that its suffix names.

    Args:
        path: a file with one of `SUFFIXES`, in any case.
        labelled: labels are required. Without a header or a side file they are the last column.

    Raises:
        InputError: the file cannot be used. The message names it and the cause.
    """
    path = as_path(path)
    # Damaged bytes make NaNs, about which NumPy would warn.
    with naming(path), np.errstate(all="ignore"):
        _require_plausible(path)
        suffix, sides = path.suffix.lower(), side_labels.side_files(path)
        if suffix in _TABULAR:
            cloud = _TABULAR[suffix](path, labelled and not sides)
        else:
            cloud = _SELF_DESCRIBING[suffix](path)
        if not len(cloud.xyz):
            raise Unusable("holds no points")
        if sides:
            return replace(cloud, labels=side_labels.read(sides, path, len(cloud.xyz)))
        try:
            return replace(cloud, labels=_own_labels(cloud, path))
        except Unusable:
            if labelled:
                raise
            return replace(cloud, labels=None)


def _require_plausible(path: Path) -> None:
    if not path.exists():
        raise Unusable("does not exist")
    if not path.is_file():
        raise Unusable("is a folder, not a file" if path.is_dir() else "is not an ordinary file")
    if path.suffix.lower() not in SUFFIXES:
        raise Unusable(f"has no known suffix. Expected one of {' '.join(SUFFIXES)}")
    require_within_limits(size=path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(256)
    if not start:
        raise Unusable("is empty")
    start = start.lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if start.startswith((b"<!doctype html", b"<html")):
        raise Unusable("is an HTML page, not a point cloud. Download it again")
    if start.startswith(b"version https://git-lfs"):
        raise Unusable("is a Git LFS pointer, not a point cloud. Run `git lfs pull`")


def _own_labels(cloud: Cloud, path: Path) -> np.ndarray:
    if cloud.labels is None:
        raise Unusable(
            "has no labels. Give it a column or field named label, or put one label a line in "
            f"{path.stem}.labels"
        )
    return labels.checked(cloud.labels)
