"""OFF, OBJ and STL. trimesh's own `load` would merge, split and reorder the vertices."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfpoint.io.checks import Unusable, require_all
from tfpoint.io.cloud import Cloud
from tfpoint.io.columns import COLORS, NORMALS, XYZ, from_named

STL_HEADER_SIZE, STL_FACE_SIZE = 84, 50


def triangles(polygons: Any) -> np.ndarray:
    """Splits polygons of any sizes."""
    if isinstance(polygons, np.ndarray) and polygons.shape[1:] == (3,):
        return polygons
    from trimesh.geometry import triangulate_quads

    return triangulate_quads(polygons)


def read_polygons(lines: list[str]) -> np.ndarray:
    """Triangles from the rows of OFF and PLY: a count, that many vertices, perhaps more."""
    try:
        table = np.loadtxt(lines, np.int64, usecols=range(4), ndmin=2)
        if (table[:, 0] == 3).all():
            return table[:, 1:]
    except ValueError:
        pass  # The general way finds the row at fault.
    polygons: list[list[int]] = []
    for count, *cells in map(str.split, lines):
        require_all(int(count), len(cells), f"corners for face {len(polygons) + 1:,}")
        polygons.append([int(cell) for cell in cells[: int(count)]])
    return triangles(polygons)


def read_off(path: Path) -> Cloud:
    """trimesh's reader drops colors and normals, and takes a file that is cut off for whole."""
    text = _uncommented(path)
    header = re.match(r"\s*(?:ST)?(C?N?C?)OFF\s*(\d+)[ \t]+(\d+).*", text)
    if not header:
        raise Unusable("does not start with OFF and the counts of vertices and faces")
    kind, vertices, faces = header[1], int(header[2]), int(header[3])
    lines = list(filter(str.strip, text[header.end() :].splitlines()))
    require_all(vertices, len(lines), "vertices")
    require_all(faces, len(lines) - vertices, "faces")
    if not vertices:
        raise Unusable("holds no points")
    table = np.loadtxt(lines[:vertices], ndmin=2)
    names = [*XYZ, *(NORMALS if "N" in kind else ()), *(COLORS if "C" in kind else ())]
    named = dict(zip(names, table.T, strict=False))
    if "blue" in named and all(map(str.isdigit, lines[0].split()[len(names) - 3 :])):
        named |= {n: named[n].astype(int) for n in COLORS if (named[n] % 1 == 0).all()}
    return from_named(named, read_polygons(lines[vertices : vertices + faces]) if faces else None)


def read_obj(path: Path) -> Cloud:
    """trimesh's reader opens a file's materials, and splits vertices by texture coordinates."""
    rows: dict[str, list[str]] = {"v": [], "vn": []}
    polygons, has_colors = [], True
    text = _uncommented(path).replace("\\\n", " ")
    for kind, rest in re.findall(r"(?m)^[ \t]*(v|vn|f)[ \t]+(.*)", text):
        cells = rest.split()
        if len(cells) < 3:
            raise Unusable(f"has the line {f'{kind} {rest}'[:80]!r}, which needs three numbers")
        if kind == "f":
            corners = [int(cell.partition("/")[0]) for cell in cells]
            # They count from 1 or, if negative, back from the latest vertex.
            polygons.append([at + len(rows["v"]) if at < 0 else at - 1 for at in corners])
        else:
            rows[kind].append(rest)
            has_colors &= kind == "vn" or len(cells) >= 6
    if not rows["v"]:
        raise Unusable("holds no points")
    named = _named_columns(rows["v"], [*XYZ, *(COLORS if has_colors else ())])
    if not polygons and len(rows["vn"]) == len(rows["v"]):
        named |= _named_columns(rows["vn"], NORMALS)
    return from_named(named, triangles(polygons))


def _named_columns(rows: list[str], names: Sequence[str]) -> dict[str, np.ndarray]:
    return dict(zip(names, np.loadtxt(rows, usecols=range(len(names)), ndmin=2).T, strict=True))


def read_stl(path: Path) -> Cloud:
    from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

    content = path.read_bytes()
    # Binary files may start with "solid" too, but their count of faces has a zero byte.
    if b"\0" in content[:STL_HEADER_SIZE] or b"solid" not in content[:STL_HEADER_SIZE].lower():
        if len(content) < STL_HEADER_SIZE:
            raise Unusable("is cut off, or is no STL file: its header is incomplete")
        count = int.from_bytes(content[STL_HEADER_SIZE - 4 : STL_HEADER_SIZE], "little")
        require_all(count, (len(content) - STL_HEADER_SIZE) // STL_FACE_SIZE, "faces")
        mesh = load_stl_binary(io.BytesIO(content[: STL_HEADER_SIZE + count * STL_FACE_SIZE]))
    else:
        text = content.decode("ascii", "ignore").lower()
        if text.rfind("endsolid") < text.rfind("endfacet") or "endsolid" not in text:
            raise Unusable("is cut off: it does not end with endsolid")
        # The normals are not used, and trimesh logs a traceback for one such as -1.#IND.
        mesh = load_stl_ascii(io.BytesIO(text.replace("normal", "").encode()))
    solids = [solid["vertices"] for solid in mesh.get("geometry", {"": mesh}).values()]
    xyz = np.concatenate([np.empty((0, 3)), *solids])
    return Cloud(xyz, faces=np.arange(len(xyz)).reshape(-1, 3))


def _uncommented(path: Path) -> str:
    # Only comments and names hold anything but ASCII, in whatever encoding.
    return re.sub("#.*", "", path.read_text(encoding="ascii", errors="ignore"))
