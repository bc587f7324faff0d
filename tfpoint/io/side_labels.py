"""Labels kept beside a cloud, one a line, in a file with the same stem."""

import os
from pathlib import Path

import numpy as np

from tfpoint.errors import InputError
from tfpoint.io import labels, text
from tfpoint.io.checks import naming
from tfpoint.io.columns import find_roles

SIDE_SUFFIXES = (".seg", ".labels", ".label")


def side_files(path: str | os.PathLike[str]) -> list[Path]:
    """The files that `read(path)` reads besides `path`."""
    return [side for side in map(Path(path).with_suffix, SIDE_SUFFIXES) if os.path.lexists(side)]


def read(sides: list[Path], path: Path, count: int) -> np.ndarray:
    side, *others = sides
    if others:
        raise InputError(f"{path} has labels in both {side.name} and {others[0].name}. Keep one.")
    with naming(side):
        cells = text.read_lines(side)
        if len(cells) == count + 1 and "label" in find_roles(cells[:1]):
            del cells[0]
        if len(cells) != count:
            raise InputError(f"{side} has {len(cells):,} labels, but {path} has {count:,} points.")
        return labels.checked(labels.from_text(cells))
