"""NumPy's NPY and NPZ. A pickle is never loaded."""

import math
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from tfpoint.io import columns
from tfpoint.io.checks import Unusable, require_all, require_within_limits
from tfpoint.io.cloud import Cloud

POINT_KEYS = ("xyz", "points", "pos", "positions", "coord", "coords", "vertices", "data", "arr0")
TRIPLE_KEYS = {
    **dict.fromkeys(("normal", "normals"), columns.NORMALS),
    **dict.fromkeys(("color", "colors", "colour", "colours", "rgb", "rgba"), columns.COLORS),
}
FACE_KEYS = ("faces", "triangles")
# A wider array is far more likely a cloud on its side.
MOST_COLUMNS = 32


def read_npy(path: Path, labelled: bool) -> Cloud:
    with path.open("rb") as file:
        return columns.from_named(_named(_load(file, path.stat().st_size), labelled))


def read_npz(path: Path, labelled: bool) -> Cloud:
    with ZipFile(path) as archive:
        members = {Path(member.filename).stem: member for member in archive.infolist()}
        require_within_limits(size=sum(member.file_size for member in members.values()))

        def load(key: str) -> np.ndarray:
            with archive.open(members[key]) as file:
                return _load(file, members[key].file_size)

        # A single label is the whole cloud's class.
        keys = [key for key in members if columns.role_of(key) != "label" or load(key).size != 1]
        by_plain = {columns.plain(key): key for key in keys}

        def first_of(names: tuple[str, ...]) -> str | None:
            return next((by_plain[name] for name in names if name in by_plain), None)

        named = {role: load(keys[at]).ravel() for role, at in columns.find_roles(keys).items()}
        for name in by_plain.keys() & TRIPLE_KEYS:
            named |= zip(TRIPLE_KEYS[name], _rows(load(by_plain[name])).T, strict=False)
        if key := keys[0] if len(keys) == 1 else first_of(POINT_KEYS):
            # Beside `points`, a key named y holds targets.
            named = {role: values for role, values in named.items() if role not in columns.XYZ}
            named = _named(load(key), labelled and "label" not in named) | named
        faces = load(key) if (key := first_of(FACE_KEYS)) else None

    if "x" not in named:
        raise Unusable(f"needs an array named points or xyz, but has {str(keys)[:200]}")
    count = len(named["x"])
    for name, values in named.items():
        if len(values) != count:
            raise Unusable(f"has {len(values):,} values of {name} for {count:,} points")
    return columns.from_named(named, faces)


def _load(file: IO[bytes], size: int) -> np.ndarray:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise Unusable("holds pickled objects, which are never loaded. Save an array of numbers")
    if shape and (row_size := math.prod(shape[1:]) * dtype.itemsize):
        require_all(shape[0], (size - file.tell()) // row_size, "rows")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _rows(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if not array.size:
        raise Unusable("holds no points")
    if array.ndim != 2 or not 3 <= array.shape[1] <= MOST_COLUMNS:
        raise Unusable(
            f"holds an array of shape {list(array.shape)}; expected one cloud with a point a row, "
            f"[N, 3] to [N, {MOST_COLUMNS}]"
        )
    if array.dtype.kind not in "fiu":
        raise Unusable(f"holds {array.dtype} values; expected real numbers")
    return array


def _named(array: np.ndarray, labelled: bool) -> dict[str, np.ndarray]:
    if array.dtype.names:
        return columns.fields(array.ravel())
    return columns.name_columns(list(_rows(array).T), labelled)
