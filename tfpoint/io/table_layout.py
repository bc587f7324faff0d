"""Works out from its first lines how a table is laid out."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfpoint.io import columns
from tfpoint.io.checks import Unusable

MISSING = ("", "na", "n/a", "#n/a", "null")
# A spreadsheet's errors, such as #DIV/0!, start like comments.
is_comment = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|//").match
# None is any run of blanks. The comma is late because it may be a decimal mark.
DELIMITERS = (";", "\t", None, ",", "|")
is_number = re.compile(
    r"[-+]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I
).fullmatch


@dataclass(frozen=True)
class Layout:
    """Where a table's points start, and what its columns are.

    Attributes:
        start: how many of the lines come before the first point.
        sample: the cells of the first points, column by column.
        names: of the columns, if there is a header.
        declared: the count of points, if a line holds only that.
    """

    delimiter: str | None
    start: int
    sample: list[tuple[str, ...]]
    names: list[str] | None
    declared: int | None


def find_layout(lines: Sequence[str]) -> Layout:
    """`lines` are the first that hold anything, comments included."""
    delimiter = _delimiter([line for line in lines if not is_comment(line)])
    start = next((at for at, line in enumerate(lines) if _is_point(line, delimiter)), len(lines))
    above = [split(line.lstrip("#/ "), delimiter) for line in lines[:start]]
    rows = [split(line, delimiter) for line in lines[start:] if not is_comment(line)]
    if not rows:
        raise Unusable("holds no points: its first lines have no row of x, y and z")
    if delimiter and not above:
        _refuse_numbered_columns(rows)
    width = max(map(len, rows)) if delimiter else len(rows[0])
    names = _header(above, lines[:start], delimiter, width)
    if names and delimiter:
        width = len(names)
        if len(rows[0]) > width:
            raise _mismatch(names, len(rows[0]))
    counts = [
        int(row[0])
        for row, line in zip(above[-2:], lines[:start][-2:], strict=True)
        if len(row) == 1 and row[0].isdecimal() and not is_comment(line)
    ]
    padded = [(row + [""] * width)[:width] for row in rows if len(row) > 1]
    sample = list(zip(*padded, strict=True))
    return Layout(delimiter, start, sample, names, counts[-1] if counts else None)


def split(line: str, delimiter: str | None) -> list[str]:
    """The cells, less the empty ones at the end."""
    if '"' in line:
        line = line if delimiter else " ".join(line.split())
        cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_value(cell: str) -> bool:
    return bool(is_number(cell)) or cell.lower() in MISSING


def _numbers(cells: list[str]) -> int:
    return sum(1 for cell in cells if is_number(cell))


def _delimiter(lines: list[str]) -> str | None:
    def score(delimiter: str | None) -> int:
        return sum(min(_numbers(split(line, delimiter)), 3) for line in lines[-5:])

    return max((d for d in DELIMITERS if not d or any(d in line for line in lines)), key=score)


def _is_point(line: str, delimiter: str | None) -> bool:
    """A damaged first point counts too, so that it is reported and not taken for a title."""
    if is_comment(line):
        return False
    cells = [cell for cell in split(line, delimiter) if cell]
    if cells and all(map(is_value, cells)) and len(line.split(delimiter)) >= 3:
        return True
    numbers = _numbers(cells)
    return numbers >= 3 or (numbers == 2 and (len(cells) <= 3 or bool(is_number(cells[0]))))


def _refuse_numbered_columns(rows: list[list[str]]) -> None:
    """pandas heads unnamed columns 0, 1, 2, which would pass for a point."""
    first = [cell for cell in rows[0] if cell]
    is_numbered = first == [str(at) for at in range(len(first))]
    if is_numbered and any("." in cell for row in rows[1:2] for cell in row[:3]):
        raise Unusable(
            "starts with 0, 1, 2, which may be a point or the columns' numbers. Give it a header "
            "with x, y and z"
        )


def _mismatch(names: list[str], width: int) -> Unusable:
    return Unusable(f"has {len(names)} names in its header, but rows of {width} values")


def _header(
    above: list[list[str]], lines: Sequence[str], delimiter: str | None, width: int
) -> list[str] | None:
    for cells, line in zip(reversed(above), reversed(lines), strict=True):
        # A header may be separated otherwise than its rows, and a unit may stand apart.
        words = re.findall(r"[^\s,;]+", re.sub(r"\(.*?\)|\[.*?\]|^\W+(\w+:)?", "", line))
        for names in cells, words:
            if not {"x", "y", "z"} <= {columns.role_of(name) for name in names}:
                continue
            if len(names) == width or (names is cells and delimiter):
                return names
    for cells, line in zip(above, lines, strict=True):
        known = {columns.role_of(cell) for cell in cells} - {None}
        if not is_comment(line) and known >= {"x", "y", "z"}:
            raise _mismatch(cells, width)
    if above and len(above[-1]) == width and not is_comment(lines[-1]):
        known = {columns.role_of(cell) for cell in above[-1]} - {None}
        # Names that are not understood. Over three columns, or between blanks, it may be a title.
        if len(known) > 1 or (delimiter and width > 3):
            raise columns.lacks_xyz(above[-1])
    return None
