"""Labelled clouds, in memory or on disk."""

from dataclasses import dataclass
from typing import Any

import numpy as np

NO_PART = -1


class _Selection:
    """Some clouds of an array that stays on disk. Indexing it reads them."""

    def __init__(self, array: Any, rows: np.ndarray) -> None:
        self.array, self.rows, self.shape = array, rows, (len(rows), *array.shape[1:])

    def __getitem__(self, chosen: np.ndarray | slice) -> np.ndarray:
        return self.array[self.rows[chosen]]


@dataclass(frozen=True)
class Split:
    """`points` and `parts` may be memory-mapped, so read them a batch of clouds at a time.

    Attributes:
        points: float32 `[n, N, 3 + C]`, Y up. A cloud with fewer than N points ends in NaN.
        labels: int32 `[n]`, each cloud's class or, for segmentation, its category.
        parts: for segmentation, integers `[n, N]`; `NO_PART` where `points` is NaN.
    """

    points: Any
    labels: np.ndarray
    parts: Any = None

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, chosen: np.ndarray) -> "Split":
        rows = np.arange(len(self))[chosen]

        def select(array: Any) -> Any:
            return array[rows] if type(array) is np.ndarray else _Selection(array, rows)

        parts = None if self.parts is None else select(self.parts)
        return Split(select(self.points), self.labels[rows], parts)

    def hold_out(self, fraction: float, seed: int) -> tuple["Split", "Split"]:
        """Returns the rest, and that fraction of each class. A class of two or more is in both."""
        held = np.zeros(len(self), bool)
        random = np.random.default_rng(seed)
        for label in np.unique(self.labels) if fraction > 0 else []:
            members = np.flatnonzero(self.labels == label)
            count = min(max(round(fraction * len(members)), 1), len(members) - 1)
            held[random.choice(members, count, replace=False)] = True
        return self.subset(~held), self.subset(held)


@dataclass(frozen=True)
class Collection:
    """A data set: its training and test splits, and a name for each label.

    Attributes:
        num_points: a model's input. Classification splits store that many. Segmentation splits
            keep every point, since each is scored, and training draws that many anew each epoch.
        part_counts: for segmentation, the parts of each category. Part ids run through them.
        benchmark: a key of published figures, if this is a benchmark: `modelnet40`, `shapenetpart`,
            or `scanobjectnn-` and then `obj_only`, `obj_bg` or `pb_t50_rs`.
        has_normals: channels 3 to 5 are normals.
        repeats_objects: the training split has several copies of an object, so that a validation
            split drawn from it would leak.
        departures: how this copy differs from the official release, a phrase each.
    """

    name: str
    class_names: tuple[str, ...]
    train: Split
    test: Split
    num_points: int
    part_counts: tuple[int, ...] | None = None
    benchmark: str | None = None
    has_normals: bool = False
    repeats_objects: bool = False
    departures: tuple[str, ...] = ()
