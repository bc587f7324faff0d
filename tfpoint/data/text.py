"""The lists and the tables of numbers in the benchmarks' text files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from tfpoint.errors import InputError


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except FileNotFoundError:
        raise InputError(f"{path} is missing.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_lines(path: Path, most: int | None = None) -> list[str]:
    """The lines that hold anything, stripped. There must be one."""
    with open_text(path) as file:
        lines = list(islice(filter(None, map(str.strip, file)), most))
    if not lines:
        raise InputError(f"{path} is empty.")
    return lines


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
