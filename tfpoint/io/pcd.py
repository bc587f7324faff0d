"""The Point Cloud Library's PCD, through pypcd4."""

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tfpoint.io import columns
from tfpoint.io.checks import Unusable, require_all, require_within_limits
from tfpoint.io.cloud import Cloud

# LZF's longest match turns 3 bytes into 264.
MOST_COMPRESSION = 88


def read(path: Path) -> Cloud:
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        header = MetaData.parse_header(_header_lines(file))
        require_within_limits(header.points)
        body = file.read()
    if not header.points:
        raise Unusable("holds no points")
    if sum(header.count) > len(body):
        raise Unusable(f"is cut off: it declares {header.points:,} points and holds 0")
    dtype = header.build_dtype()
    if header.data == "ascii":
        records = _from_text(body, header.points, dtype)
    else:
        _require_whole(body, header, dtype.itemsize)
        whole = io.BytesIO(header.compose_header().encode() + body)
        records = PointCloud.from_fileobj(whole).pc_data
    named = columns.fields(records)
    for name in [name for name in named if name.lower() in ("rgb", "rgba")]:
        packed = _packed_bits(named[name])
        for color, shift in zip(columns.COLORS, (16, 8, 0), strict=True):
            named[color] = (packed >> shift).astype(np.uint8)
    return columns.from_named(named)


def _header_lines(file: BinaryIO) -> list[str]:
    """pypcd4 refuses the versions before 0.7, which lack some lines but hold the same data."""
    entries: dict[str, list[str]] = {}
    for line in file:
        key, *values = line.decode("ascii", "ignore").split() or [""]
        entries[key] = values
        if key == "DATA":
            break
    if not entries.keys() >= {"FIELDS", "SIZE", "TYPE", "WIDTH", "DATA"}:
        raise Unusable("has no whole PCD header, with FIELDS, SIZE, TYPE, WIDTH and DATA")
    points = int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0])
    defaults = {"COUNT": ["1"] * len(entries["FIELDS"]), "POINTS": [str(points)]}
    entries = defaults | entries | {"VERSION": ["0.7"]}
    return [" ".join([key, *values]) for key, values in entries.items()]


def _from_text(body: bytes, count: int, dtype: np.dtype) -> np.ndarray:
    """pypcd4 takes only single spaces, and rounds map coordinates to the declared float32."""
    rows = list(filter(bytes.strip, body.splitlines()))
    require_all(count, len(rows))
    wide = [(n, "f8" if dtype[n].kind == "f" else dtype[n]) for n in dtype.names or ()]
    return np.loadtxt(rows[:count], wide, ndmin=1)


def _require_whole(body: bytes, header: Any, point_size: int) -> None:
    if header.data == "binary":
        require_all(header.points, len(body) // point_size)
        return
    packed, unpacked = struct.unpack_from("<II", body)
    require_all(header.points, unpacked // point_size)
    if packed > len(body) - 8 or unpacked > packed * MOST_COMPRESSION:
        raise Unusable(f"is cut off: it is too small for the {header.points:,} points it declares")


def _packed_bits(values: np.ndarray) -> np.ndarray:
    """A color is four bytes. Text spells them as an integer, or as the float they make."""
    if values.dtype == np.float64 and not (values % 1 == 0).all():
        values = values.astype(np.float32)
    if values.dtype == np.float64 and (values.min() < 0 or values.max() >= 2**32):
        values = values.astype(np.float32)
    return values.view(np.uint32) if values.dtype == np.float32 else values.astype(np.uint32)
