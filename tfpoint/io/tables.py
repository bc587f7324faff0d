"""XYZ, PTS, TXT and CSV: a point a row."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tfpoint.io import columns, labels, text
from tfpoint.io.checks import CHUNK, Unusable, require_all
from tfpoint.io.cloud import Cloud
from tfpoint.io.table_layout import MISSING, Layout, find_layout, is_comment, is_value, split

FIRST_LINES = 50
_EMPTY = ' \t\r\n;,"\x1a'
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch
_LEICA = (*columns.XYZ, "intensity", *columns.COLORS)


def read(path: Path, labelled: bool) -> Cloud:
    with text.open_text(path) as file:
        first = list(islice((line for line in file if line.strip(_EMPTY)), FIRST_LINES))
    layout = find_layout([line.strip(" \n") for line in first])
    if layout.names:
        roles = columns.find_roles(layout.names)
        used = sorted(at for at in roles.values() if at < len(layout.sample))
        found = _load(path, layout, used, roles.get("label"))
        return columns.from_named({role: found[at] for role, at in roles.items()})

    used = [at for at, cells in enumerate(layout.sample) if any(cells)]
    if len(used) < 3:
        raise Unusable(f"has {len(used)} columns; a point needs x, y and z")
    worded = [at for at in used[3:] if not all(map(is_value, layout.sample[at]))]
    has_labels = len(used) > 3 and (labelled or used[-1] in worded)
    used = [at for at in used if at not in worded or at == used[-1]]
    values = list(_load(path, layout, used, used[-1] if has_labels else None).values())
    if path.suffix.lower() == ".pts" and len(values) - has_labels == len(_LEICA):
        named = dict(zip((*_LEICA, "label"), values, strict=False))
        if layout.declared and all(named[color].dtype.kind == "i" for color in columns.COLORS):
            return columns.from_named(named)
    return columns.from_named(columns.name_columns(values, labelled))


def _load(path: Path, layout: Layout, used: list[int], label: int | None) -> dict[int, np.ndarray]:
    """The `used` columns, by position."""
    # Labels pass through the table of floats as codes, so that words and large integers survive.
    codes: dict[str, int] = defaultdict(count().__next__)
    converters: dict[int, Callable[[str], Any]] = {
        at: len for at in range(len(layout.sample)) if at not in used
    }
    if label is not None:
        converters[label] = codes.__getitem__
    try:
        table = _parse(path, layout, converters)
    except Unusable:  # A call for each cell is slow, so it waits until NumPy's own parser fails.
        number = _SpreadsheetNumber()
        table = _parse(path, layout, dict.fromkeys(used, number) | converters)
        number.require_unambiguous(layout.delimiter)

    found = {at: table[:, at] for at in used}
    for at, values in found.items():
        if at == label:
            meanings = labels.from_text([text.restored(cell.strip()) for cell in codes])
            found[at] = meanings[values.astype(np.intp)]
        elif all(map(str.isdigit, layout.sample[at])) and (values == values.astype("i4")).all():
            found[at] = values.astype(np.int32)  # The colors 1 and 1.0 are on different scales.
    return found


def _parse(path: Path, layout: Layout, converters: dict[Any, Any]) -> np.ndarray:
    delimiter, width = layout.delimiter, len(layout.sample)
    declared, number, line = layout.declared, 0, ""

    def rows(file: Iterator[str]) -> Iterator[str]:
        nonlocal declared, number, line
        filled = (pair for pair in enumerate(file, 1) if pair[1].strip(_EMPTY))
        for number, line in islice(filled, layout.start, None):  # noqa: B007 (for the message)
            row = line.strip(" \n")
            if is_comment(row):
                continue
            if declared is not None and row.isdecimal():  # The next scan of a PTS file.
                declared += int(row)
            elif delimiter and row.endswith(delimiter) and row.count('"') % 2 == 0:
                row = row.rstrip(delimiter)
                yield row + delimiter * (width - len(split(row, delimiter)))
            else:
                yield line.lstrip(" ")

    with text.open_text(path) as file:
        try:
            table = np.loadtxt(
                rows(file),
                delimiter=delimiter,
                converters=converters,
                comments=None,
                quotechar='"',
                ndmin=2,
                encoding=None,
            )
        except UnicodeError:
            raise
        except ValueError:
            raise _fault(split(line, delimiter), number, converters, width) from None
    if table.shape[1] != width:
        raise Unusable(f"has {width} columns in its header, but rows of {table.shape[1]} values")
    require_all(declared or 0, len(table))
    return table


def _fault(cells: list[str], line: int, converters: dict[int, Any], width: int) -> Unusable:
    for at, cell in enumerate(cells):
        if isinstance(converters.get(at), _SpreadsheetNumber) and not is_value(cell):
            return Unusable(f"has {cell[:40]!r} in line {line:,}, where a plain number is expected")
    return Unusable(f"has {len(cells)} values in line {line:,}, where {width} are expected")


class _SpreadsheetNumber:
    """Reads empty cells and decimal commas, and notices a mark that may group thousands."""

    def __init__(self) -> None:
        self.with_point = self.with_comma = ""
        self.comma_is_decimal = False

    def __call__(self, cell: str) -> float:
        cell = cell.strip(' \t"')
        if cell.lower() in MISSING:
            return math.nan
        if "," in cell:
            self.with_comma = cell
            self.comma_is_decimal = self.comma_is_decimal or not _GROUPED(cell)
        elif "." in cell:
            self.with_point = cell
        return float(cell.replace(",", "."))

    def require_unambiguous(self, delimiter: str | None) -> None:
        remedy = "Save it with decimal points and no thousands separators"
        if self.with_comma and self.with_point:
            raise Unusable(f"mixes {self.with_comma!r} and {self.with_point!r}. {remedy}")
        if self.with_comma and not self.comma_is_decimal and delimiter in (",", "\t"):
            raise Unusable(f"has {self.with_comma!r}, whose comma may group thousands. {remedy}")


def write(file: BinaryIO, cloud: Cloud, predicted: np.ndarray, confidence: np.ndarray) -> None:
    named = columns.to_named(cloud)
    if cloud.labels is not None:
        named["source_label"] = cloud.labels
    named |= {"label": predicted, "confidence": confidence}
    with io.TextIOWrapper(file, encoding="utf-8", newline="") as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(named)
        for start in range(0, len(cloud.xyz), CHUNK):
            chunk = (_cells(values[start : start + CHUNK]) for values in named.values())
            table.writerows(zip(*chunk, strict=True))


def _cells(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "U":
        return list(map(text.defused, values.tolist()))
    # Widened to Python's float, a float32 would print with 17 digits.
    return (values.astype(str) if values.dtype == np.float32 else values).tolist()
