"""What every layout of files provides, and the rules that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tfpoint.data.splits import Collection
from tfpoint.description import Description, Task
from tfpoint.errors import InputError

PROTOCOL_POINTS = 1024


@dataclass(frozen=True)
class Request:
    """The arguments of `load`, with the absolute path of a release."""

    path: Path
    num_points: int | None
    normals: bool | None
    features: tuple[str, ...] = ()
    up_axis: str | None = None
    keep_scale: bool = False
    ignore_labels: tuple[str, ...] = ()
    run: Description | None = None
    trained_on: frozenset[str] = frozenset()

    def choose_points(self, stored: int) -> int:
        return self.num_points or min(PROTOCOL_POINTS, stored)

    def choose_normals(self, absent: str | None) -> bool:
        """Whether to read normals. `absent` says why there are none, if there are none."""
        if self.normals and absent:
            raise InputError(f"Normals were asked for, but {absent}.")
        return self.normals is not False and not absent


@dataclass(frozen=True)
class Layout:
    """A way to arrange a data set in files.

    Attributes:
        find: the releases that a file or folder is or directly holds. It reads no points.
    """

    task: Task
    find: Callable[[Path], list[Path]]
    read: Callable[[Request], Collection]


def folder_with(*patterns: str) -> Callable[[Path], list[Path]]:
    """A `Layout.find` for a folder in which any of the patterns matches."""
    return lambda path: [path] if any(any(path.glob(pattern)) for pattern in patterns) else []


def require_disjoint(train: Iterable[Path], test: Iterable[Path]) -> None:
    if shared := set(train) & set(test):
        raise InputError(f"{min(shared)} is listed for both training and test.")


def count_departures(found: tuple[int, int], official: tuple[int, int]) -> list[str]:
    """Compares the numbers of training and test shapes."""
    return [
        f"{count:,} {split} shapes, not {expected:,}"
        for split, count, expected in zip(("training", "test"), found, official, strict=True)
        if count != expected
    ]
