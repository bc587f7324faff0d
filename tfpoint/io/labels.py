"""Labels as whole numbers or words, and as codes for the formats that hold only numbers."""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tfpoint.io.checks import Unusable


def from_text(cells: Sequence[str]) -> np.ndarray:
    """Numbers if every cell is one, else words. Among numbers, an empty cell is NaN."""
    with suppress(ValueError, OverflowError):
        return np.array([int(cell.replace("_", "?")) for cell in cells], np.int64)  # 1_2 is a word.
    with suppress(ValueError):
        return np.array([float(c.replace("_", "?").replace(",", ".") or "nan") for c in cells])
    return np.array(cells, str)


def checked(stored: np.ndarray) -> np.ndarray:
    """int64 or str."""
    if stored.dtype.kind in "SU":
        return np.char.decode(stored, "utf-8") if stored.dtype.kind == "S" else np.array(stored)
    if stored.dtype.kind == "f":
        whole = (abs(stored) < 2.0**63) & (stored == np.rint(stored))
        if not whole.all():
            point = whole.argmin()
            raise Unusable(
                f"has the label {stored[point]} at point {point + 1:,}; labels must be whole "
                "numbers or words"
            )
    return np.array(stored, np.int64)


def encode(labels: np.ndarray) -> tuple[np.ndarray, str | None]:
    """int32 codes and, unless they are the labels themselves, a JSON list of what they mean."""
    if labels.dtype.kind in "iu" and ((codes := labels.astype(np.int32)) == labels).all():
        return codes, None
    meanings = np.unique(labels)
    return np.searchsorted(meanings, labels).astype(np.int32), json.dumps(meanings.tolist())


def decode(codes: np.ndarray, legend: str | bytes) -> np.ndarray:
    return np.array(json.loads(legend))[checked(codes)]
