"""The lists and the tables of numbers in the benchmarks' text files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfpoint.errors import InputError
from tfpoint.io.text import open_text, read_lines

__all__ = ["open_text", "read_lines", "read_table", "require_distinct"]


def require_distinct(path: Path, names: Sequence[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{path} names {name!r} twice.")


def read_table(
    path: Path, columns: Sequence[str], delimiter: str | None = None, most: int | None = None
) -> np.ndarray:
    """float64 `[rows, columns]`. With no `delimiter`, blanks separate the numbers."""

    def parse(lines: list[str]) -> np.ndarray | None:
        try:
            table = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return table if table.shape[1] == len(columns) else None

    lines = read_lines(path, most)
    if (table := parse(lines)) is not None:
        return table
    row = next(row for row, line in enumerate(lines) if parse([line]) is None)
    raise InputError(
        f"{path}: row {row + 1} is {lines[row][:80]!r}, but each row must be numbers in the form "
        f"'{(delimiter or ' ').join(columns)}'."
    )
