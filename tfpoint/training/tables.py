"""Rows as CSV or as aligned text. A name that came from a user's files stays text in both."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from tfpoint.io.text import defused

Rows = Sequence[Mapping[str, Any]]


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows({name: defused(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def as_text(rows: Rows) -> str:
    """The first column is aligned left, and the others right."""
    lines = [list(rows[0]), *([printable(str(value)) for value in row.values()] for row in rows)]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others, strict=True)]).rstrip()
        for name, *cells in lines
    )


def printable(text: str) -> str:
    """Spells out the control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
