"""The text releases, which keep each shape in a table of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfpoint.data import storage, text
from tfpoint.data.blocks import make_block
from tfpoint.data.splits import Split
from tfpoint.data.storage import Size
from tfpoint.errors import InputError
from tfpoint.io.columns import NORMALS, XYZ

WITH_NORMALS = (*XYZ, *NORMALS)


@dataclass(frozen=True)
class Shape:
    """`parts` is a file of part labels that count from 1, unless the table has them itself."""

    table: Path
    label: int
    parts: Path | None = None


@dataclass(frozen=True)
class Tables:
    """Reads shapes, and centres and scales each as PointNet++ does.

    Attributes:
        columns: `XYZ` or `WITH_NORMALS`, and then perhaps "part", a global part label.
        num_points: how many rows to keep from the start of each table; by default all.
        part_counts: of each category, if the shapes have part labels.
    """

    shapes: Sequence[Shape]
    columns: tuple[str, ...]
    delimiter: str | None = None
    num_points: int | None = None
    part_counts: Sequence[int] = ()

    def convert(self, origin: Path, split: str, normals: bool) -> Split:
        """Normals are always kept in the cache, so that one conversion serves both uses."""
        stored = storage.convert(self, origin, split, variant=str(self.num_points or "all"))
        return stored if normals else replace(stored, points=stored.points[..., :3])

    def files(self) -> list[Path]:
        return [path for shape in self.shapes for path in (shape.table, shape.parts) if path]

    def measure(self) -> Size:
        points = self.num_points or max(
            (len(text.read_lines(shape.table)) for shape in self.shapes), default=0
        )
        channels = len(self.columns) - self.columns.count("part")
        return Size(len(self.shapes), points, channels, bool(self.part_counts))

    def blocks(self, size: Size) -> Iterator[Split]:
        for start in range(0, size.clouds, size.clouds_in_block):
            yield self._block(self.shapes[start : start + size.clouds_in_block], size)

    def _block(self, shapes: Sequence[Shape], size: Size) -> Split:
        rows = np.full((len(shapes), size.points, size.channels + size.has_parts), np.nan)
        for cloud, table in zip(rows, map(self._read, shapes), strict=True):
            cloud[: len(table)] = table
        return make_block(
            rows[..., : size.channels],
            np.array([shape.label for shape in shapes]),
            lambda row: str(shapes[row].parts or shapes[row].table),
            parts=rows[..., -1] if size.has_parts else None,
            part_counts=self.part_counts,
            first_part=None if "part" in self.columns else 1,
            normalize=True,
        )

    def _read(self, shape: Shape) -> np.ndarray:
        table = text.read_table(shape.table, self.columns, self.delimiter, self.num_points)
        if self.num_points and len(table) < self.num_points:
            raise InputError(
                f"{shape.table} holds {len(table)} points, fewer than the {self.num_points} "
                "asked for."
            )
        if shape.parts is None:
            return table
        parts = text.read_table(shape.parts, ["part"])
        if len(parts) != len(table):
            raise InputError(
                f"{shape.parts} has {len(parts)} labels, but {shape.table} has {len(table)} "
                "points. One of them may be cut off."
            )
        return np.hstack([table, parts])
