"""PLY. plyfile takes text and lists a value at a time, so NumPy does those where it can."""

import io
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tfpoint.io import columns, labels, meshes
from tfpoint.io.checks import CHUNK, Unusable, require_all, require_within_limits
from tfpoint.io.cloud import Cloud

LEGEND = "tfpoint label names "
CORNERS = ("vertex_indices", "vertex_index")
PLURALS = {"vertex": "vertices", "face": "faces"}


def read(path: Path) -> Cloud:
    found: dict[str, np.ndarray] = {}
    with path.open("rb") as file:
        header = _read_header(file)
        lines = filter(None, (line.decode("ascii", "replace").strip() for line in file))
        for element in header:
            if len(found) == len(PLURALS):
                break
            what = PLURALS.get(element.name, f"of {element.name}")
            require_within_limits(element.count, what)
            if not element.count:
                continue
            if header.text:
                rows = list(islice(lines, element.count))
                require_all(element.count, len(rows), what)
                content = _from_text(element, rows)
            else:
                content = _from_binary(element, file, header.byte_order, path.stat().st_size, what)
            if element.name in PLURALS:
                found[element.name] = content
    if "vertex" not in found:
        raise Unusable("holds no points")
    cloud = columns.from_named(columns.fields(found["vertex"]), found.get("face"))
    for comment in header.comments:
        if comment.startswith(LEGEND) and cloud.labels is not None:
            return replace(cloud, labels=labels.decode(cloud.labels, comment.removeprefix(LEGEND)))
    return cloud


def _read_header(file: BinaryIO) -> Any:
    from plyfile import PlyData

    lines: list[bytes] = []
    for line in file:
        # plyfile refuses a comment that is not ASCII, and an empty line.
        if line := line.decode("ascii", "ignore").strip().encode():
            lines.append(line + b"\n")
            if lines[0] != b"ply\n":
                break
            if line == b"end_header":
                # Its public reader allocates whatever the header declares.
                return PlyData._parse_header(io.BytesIO(b"".join(lines)))
    raise Unusable("has no whole PLY header, from ply to end_header")


def _lists(element: Any) -> list[str]:
    return [field.name for field in element.properties if hasattr(field, "len_dtype")]


def _from_text(element: Any, rows: list[str]) -> np.ndarray:
    if not _lists(element):
        # The text may hold more digits than the declared float32.
        dtype = element.dtype()
        wide = [(name, "f8" if dtype[name].kind == "f" else dtype[name]) for name in dtype.names]
        return np.loadtxt(rows, wide, ndmin=1)
    if element.name == "face" and element.properties[0].name in CORNERS:
        return meshes.read_polygons(rows)
    element._read(io.StringIO("\n".join(rows)), True, "=", False)
    return _content(element)


def _from_binary(element: Any, file: BinaryIO, byte_order: str, size: int, what: str) -> np.ndarray:
    from plyfile import PlyElementParseError

    start, lists = file.tell(), _lists(element)
    if not lists:
        dtype = element.dtype(byte_order)
        require_all(element.count, (size - start) // dtype.itemsize, what)
        return np.frombuffer(file.read(element.count * dtype.itemsize), dtype)
    if element.count > size - start:
        raise Unusable(f"is cut off: it is too small for the {element.count:,} {what} it declares")
    try:
        of_triangles = {name: 6 if name == "texcoord" else 3 for name in lists}
        element._read(file, False, byte_order, "r", of_triangles)
    except PlyElementParseError:
        file.seek(start)
        try:
            element._read(file, False, byte_order, False)
        except PlyElementParseError as error:
            require_all(element.count, error.row, what)
    return _content(element)


def _content(element: Any) -> np.ndarray:
    if element.name != "face":
        return element.data
    for name in set(CORNERS) & set(_lists(element)):
        return meshes.triangles(element[name])
    raise Unusable(f"has faces without {CORNERS[0]}")


def write(file: BinaryIO, cloud: Cloud, predicted: np.ndarray, confidence: np.ndarray) -> None:
    from plyfile import PlyData, PlyElement, PlyListProperty, PlyProperty

    named, comments = columns.to_named(cloud), []
    named["label"], legend = labels.encode(predicted)
    named["confidence"] = confidence
    if legend:
        comments.append(LEGEND + legend)
    if cloud.labels is not None:
        named["source_label"], legend = labels.encode(cloud.labels)
        if legend:
            comments.append(f"tfpoint source_label names {legend}")

    properties = [PlyProperty(name, values.dtype.str[1:]) for name, values in named.items()]
    elements = [PlyElement("vertex", properties, len(cloud.xyz))]
    if cloud.faces is not None:
        corners = PlyListProperty(CORNERS[0], "u1", "i4")
        elements.append(PlyElement("face", [corners], len(cloud.faces)))
    header = PlyData(elements, byte_order="<", comments=comments).header
    file.write(f"{header}\n".encode())
    dtype = elements[0].dtype("<")
    for start in range(0, len(cloud.xyz), CHUNK):
        chunk = [values[start : start + CHUNK] for values in named.values()]
        file.write(np.rec.fromarrays(chunk, dtype=dtype).tobytes())
    if cloud.faces is not None:
        faces = np.empty(len(cloud.faces), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, cloud.faces
        file.write(faces.tobytes())
