"""Text files, and words that must stay text in a spreadsheet."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from tfpoint.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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


def defused(value: Any) -> Any:
    """A CSV cell that no spreadsheet runs: a word that starts like a formula gets an apostrophe."""
    is_formula = isinstance(value, str) and value.lstrip("'").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def restored(cell: str) -> str:
    """Undoes `defused`."""
    return cell[1:] if defused(cell[1:]) == cell else cell
