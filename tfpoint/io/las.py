"""LAS and LAZ, through laspy."""

import copy
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tfpoint.io import columns, labels
from tfpoint.io.checks import CHUNK, Unusable, require_all, require_within_limits
from tfpoint.io.cloud import Cloud

SUFFIXES = (".las", ".laz")
HEADER_START = struct.Struct("<4s92xII")
VLR_SIZE = 54
VLR_OWNER = "tfpoint"
LEGEND_RECORDS = {"prediction": 1, "source_label": 2}


def read(path: Path) -> Cloud:
    import laspy

    _require_records(path)
    with laspy.open(path, read_evlrs=False) as reader:
        header = reader.header
        names = list(header.point_format.dimension_names)
        # X, Y and Z are the stored integers; laspy scales them under their lower-case names.
        wanted = {role: names[at] for role, at in columns.find_roles(names).items()}
        wanted |= {axis: axis for axis in columns.XYZ}
        pieces: dict[str, list[np.ndarray]] = {role: [] for role in wanted}
        for points in _chunks(reader, path):
            for role, name in wanted.items():
                pieces[role].append(np.array(points[name]))
    named = {role: np.concatenate(pieces.pop(role)) for role in wanted}
    # The standard asks for 16 bits, but many writers store 8, and no header says which.
    if "red" in named and max(named[color].max() for color in columns.COLORS) <= 255:
        named |= {color: named[color].astype(np.uint8) for color in columns.COLORS}
    cloud = columns.from_named(named)
    for record in header.vlrs.get_by_id(VLR_OWNER, [LEGEND_RECORDS["prediction"]]):
        if wanted["label"] == "prediction":
            return replace(cloud, labels=labels.decode(named["label"], record.record_data))
    return cloud


def _require_records(path: Path) -> None:
    """laspy makes room for all that a header declares before the points, however small the file."""
    with path.open("rb") as file:
        start = file.read(HEADER_START.size)
    signature, points_offset, records = HEADER_START.unpack(start.ljust(HEADER_START.size, b"\0"))
    if signature == b"LASF" and not records * VLR_SIZE <= points_offset <= path.stat().st_size:
        raise Unusable("is cut off or damaged: it lacks the records that its header declares")


def _chunks(reader: Any, path: Path) -> Iterator[Any]:
    """Memory grows with the points that are there, not with those that the header declares."""
    from lazrs import LazrsError

    header = reader.header
    count, point_size = header.point_count, header.point_format.size
    require_within_limits(count, size=count * point_size)
    if not count:
        raise Unusable("holds no points")
    if not header.are_points_compressed:
        require_all(count, (path.stat().st_size - header.offset_to_point_data) // point_size)
    try:
        yield from reader.chunk_iterator(CHUNK)
    except LazrsError:
        raise Unusable(f"is cut off or damaged: its {count:,} points do not unpack") from None


def write_copy(
    file: BinaryIO, source: Path, predicted: np.ndarray, confidence: np.ndarray, compress: bool
) -> None:
    """The source with two more dimensions, which replace those of an earlier prediction."""
    import laspy

    with laspy.open(source) as reader:
        if reader.header.point_count != len(predicted):
            raise Unusable(f"cannot be written: {source} has changed since it was read")
        header = copy.deepcopy(reader.header)
        # COPC's index points at bytes of the source.
        header.vlrs = [vlr for vlr in header.vlrs if vlr.user_id != "copc"]
        added = _add_dimensions(header, _prediction(predicted, confidence))
        with laspy.open(file, "w", header=header, do_compress=compress, closefd=False) as writer:
            for number, stored in enumerate(_chunks(reader, source)):
                points = laspy.PackedPointRecord.zeros(len(stored), header.point_format)
                kept = [name for name in stored.array.dtype.names if name not in added]
                points.array[kept] = stored.array[kept]
                for name, values in added.items():
                    points.array[name] = values[number * CHUNK : (number + 1) * CHUNK]
                writer.write_points(points)
            if trailing := [vlr for vlr in reader.evlrs or () if vlr.user_id != "copc"]:
                writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(trailing))


def write(
    file: BinaryIO, cloud: Cloud, predicted: np.ndarray, confidence: np.ndarray, compress: bool
) -> None:
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=6 if cloud.colors is None else 7)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    header.offsets, header.scales = np.transpose([_grid(axis[finite]) for axis in cloud.xyz.T])
    standard, extra = {"withheld": ~finite}, _prediction(predicted, confidence)
    if cloud.normals is not None:
        extra |= zip(columns.NORMALS, cloud.normals.T, strict=True)
    if cloud.colors is not None:
        deep = np.rint(cloud.colors * 65535).astype(np.uint16)
        standard |= zip(columns.COLORS, deep.T, strict=True)
    if cloud.intensity is not None:
        standard["intensity"] = np.nan_to_num(cloud.intensity).clip(0, 65535).astype(np.uint16)
        if (standard["intensity"] != cloud.intensity).any():
            extra["raw_intensity"] = cloud.intensity
    if cloud.labels is not None:
        extra["source_label"] = cloud.labels
    named = standard | _add_dimensions(header, extra)

    with laspy.open(file, "w", header=header, do_compress=compress, closefd=False) as writer:
        for start in range(0, len(finite), CHUNK):
            rows = slice(start, start + CHUNK)
            steps = np.rint((cloud.xyz[rows] - header.offsets) / header.scales)
            steps[~finite[rows]] = 0
            points = laspy.PackedPointRecord.zeros(len(steps), header.point_format)
            points["X"], points["Y"], points["Z"] = steps.T.astype(np.int32)
            points["return_number"][:] = points["number_of_returns"][:] = 1
            for name, values in named.items():
                points[name] = values[rows]
            writer.write_points(points)


def _grid(values: np.ndarray) -> tuple[float, float]:
    """An offset, and the finest decimal step at which int32 reaches every value."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if low == high:
        return low, 1e-9
    exponent = math.ceil(math.log10((high - low) / 4e9))
    # A round offset keeps decimal coordinates on the grid.
    return round((low + high) / 2, -exponent - 6), 10.0**exponent


def _prediction(predicted: np.ndarray, confidence: np.ndarray) -> dict[str, np.ndarray]:
    return {"prediction": predicted, "prediction_confidence": confidence}


def _add_dimensions(header: Any, named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns what to store in them: labels become codes, whose legend goes into the header."""
    import laspy

    stored = dict(named)
    for name in named.keys() & LEGEND_RECORDS:
        record = (VLR_OWNER, LEGEND_RECORDS[name])
        header.vlrs = [vlr for vlr in header.vlrs if (vlr.user_id, vlr.record_id) != record]
        stored[name], legend = labels.encode(named[name])
        if legend:
            header.vlrs.append(laspy.VLR(*record, f"{name} names", legend.encode()))
    if earlier := named.keys() & set(header.point_format.extra_dimension_names):
        header.remove_extra_dims(earlier)
    header.add_extra_dims([laspy.ExtraBytesParams(n, v.dtype) for n, v in stored.items()])
    return stored
