"""The one rule by which columns, fields and keys become a cloud's channels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from tfpoint.io.checks import Unusable
from tfpoint.io.cloud import Cloud

XYZ, NORMALS, COLORS = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")
# Where a file has several of a role's names, the earliest here wins.
ROLES = {
    "x": "x posx positionx xcoord xcoordinate coordx pointx points0 easting",
    "y": "y posy positiony ycoord ycoordinate coordy pointy points1 northing",
    "z": "z posz positionz zcoord zcoordinate coordz pointz points2 elevation height",
    **{f"n{a}": f"n{a} normal{a} {a}normal normals{i}" for i, a in enumerate(XYZ)},
    **{c: f"{c} {c[0]} {c[0]}f diffuse{c} color{c[0]} colour{c[0]}" for c in COLORS},
    "intensity": "rawintensity intensity intensities reflectance reflectivity remission i",
    "label": "prediction label labels class classification part parts seg segment segmentation "
    "semantic semanticlabel classid labelid partid pid category",
}
_MEANINGS = {
    name: (role, rank) for role, names in ROLES.items() for rank, name in enumerate(names.split())
}
_DECORATION = re.compile(r"^\W*scalar[_ ]|\(.*\)|\[.*\]|[_ ](mm|cm|m|ft)$|[\W_]")


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Without case, punctuation, a unit or CloudCompare's prefix: `X (m)` is `x`."""
    return _DECORATION.sub("", name.strip().lower())


def role_of(name: str) -> str | None:
    return _MEANINGS.get(plain(name), (None,))[0]


def find_roles(names: Iterable[str]) -> dict[str, int]:
    """The position in `names` of each role that is present."""
    found: dict[tuple[str, int], int] = {}
    for position, name in enumerate(names):
        if meaning := _MEANINGS.get(plain(name)):
            if meaning in found:
                raise Unusable(f"has two columns named {name!r}. Rename one")
            found[meaning] = position
    return {role: found[role, rank] for role, rank in sorted(found, reverse=True)}


def fields(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name] for name in records.dtype.names or ()}


def from_named(columns: Mapping[str, np.ndarray], faces: np.ndarray | None = None) -> Cloud:
    """Labels stay as they are stored, for `read` to judge."""
    values = list(columns.values())
    found = {role: values[position] for role, position in find_roles(columns).items()}

    def triple(roles: Sequence[str], dtype: type | None = None) -> np.ndarray | None:
        if not all(role in found for role in roles):
            return None
        return np.stack([found[role] for role in roles], axis=1, dtype=dtype)

    if (xyz := triple(XYZ, np.float64)) is None:
        raise lacks_xyz(columns)
    colors = triple(COLORS)
    return Cloud(
        xyz=xyz,
        normals=triple(NORMALS, np.float32),
        colors=None if colors is None else _unit_colors(colors),
        intensity=found["intensity"].astype(np.float32) if "intensity" in found else None,
        labels=found.get("label"),
        faces=None if faces is None or not len(faces) else _checked_faces(faces, len(xyz)),
    )


def lacks_xyz(names: Iterable[str]) -> Unusable:
    return Unusable(f"needs columns named x, y and z, but has {str(list(names))[:200]}")


def name_columns(columns: Sequence[np.ndarray], labelled: bool) -> dict[str, np.ndarray]:
    """Names the columns of a table without a header, leaving out those that are not clear."""
    named = dict(zip(XYZ, columns, strict=False))
    rest = dict(enumerate(columns[3:]))
    if rest and (labelled or columns[-1].dtype.kind == "U"):
        named["label"] = rest.popitem()[1]

    for roles, fits in (NORMALS, _are_normals), (COLORS, _are_colors):
        starts = [
            start
            for start in rest
            if start + 1 in rest and start + 2 in rest
            if fits(np.stack([rest[start + step] for step in range(3)], axis=1))
        ]
        # Flat normals beside a column of zeros fit twice, and come first. Colors that fit twice
        # are `intensity r g b` or `r g b label`, and nothing tells which.
        if len(starts) == 1 or (starts and roles == NORMALS):
            named |= {role: rest.pop(starts[0] + step) for step, role in enumerate(roles)}
    if list(rest) == [0]:
        named["intensity"] = rest[0]
    return named


def _are_normals(vectors: np.ndarray) -> bool:
    lengths = np.linalg.norm(vectors, axis=1)
    lengths = lengths[lengths > 0]  # A normal that could not be estimated is zero or NaN.
    return bool(len(lengths) and np.mean(abs(lengths - 1) < 0.02) > 0.95)


def _are_colors(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    if not len(values) or values.min() < 0:
        return False
    return bool(values.max() <= 1 or (values.max() <= 255 and (values == values.round()).all()))


def _unit_colors(stored: np.ndarray) -> np.ndarray:
    colors = np.nan_to_num(stored.astype(np.float32), copy=False)
    brightest = colors.max(initial=0)
    if (stored.dtype.kind, stored.dtype.itemsize) == ("u", 2) or brightest > 255:
        colors /= 65535
    elif stored.dtype.kind != "f" or brightest > 1.5:  # Filtered colors overshoot 1 a little.
        colors /= 255
    return colors.clip(0, 1, out=colors)


def _checked_faces(faces: np.ndarray, vertices: int) -> np.ndarray:
    if faces.ndim != 2 or faces.shape[1] != 3:
        raise Unusable(f"has faces of shape {list(faces.shape)}; expected [F, 3]")
    for index in faces.min(), faces.max():
        if not 0 <= index < vertices:
            raise Unusable(f"has a face on vertex {index}, but {vertices:,} vertices")
    return faces.astype(np.int64)


def to_named(cloud: Cloud) -> dict[str, np.ndarray]:
    """The channels besides labels, under names that `from_named` finds."""
    named = dict(zip(XYZ, cloud.xyz.T, strict=True))
    if cloud.normals is not None:
        named |= zip(NORMALS, cloud.normals.T, strict=True)
    if cloud.colors is not None:
        named |= zip(COLORS, _whole_colors(cloud.colors).T, strict=True)
    if cloud.intensity is not None:
        named["intensity"] = cloud.intensity
    return named


def _whole_colors(colors: np.ndarray) -> np.ndarray:
    """Bytes, which every viewer shows, unless they would lose depth."""
    deep = np.rint(colors * 65535).astype(np.uint16)
    return deep if (deep % 257).any() else (deep // 257).astype(np.uint8)
