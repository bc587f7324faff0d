"""Labelled clouds, in memory or on disk."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfpoint.description import Channels, Description, Task

NO_PART = -1


def held_out_count(size: int, fraction: float) -> int:
    """That fraction of a class, but such that a class of two or more is on both sides."""
    return min(max(round(fraction * size), 1), size - 1)


class Selection:
    """An array whose clouds stay on disk until they are indexed. `read` takes their rows."""

    def __init__(self, read: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> None:
        self.read, self.shape, self._rows = read, shape, np.arange(shape[0])

    def __getitem__(self, chosen: Any) -> np.ndarray:
        rows = self._rows[chosen]
        return self.read(rows) if rows.ndim else self.read(rows[None])[0]


@dataclass(frozen=True)
class Split:
    """`points` and `parts` may be memory-mapped, so read them a batch of clouds at a time.

    Attributes:
        points: float32 `[n, N, 3 + C]`, Y up. A cloud with fewer than N points ends in NaN.
        labels: int32 `[n]`, each cloud's class or, for segmentation, its category.
        parts: for segmentation, integers `[n, N]`; `NO_PART` for padding and points to ignore.
        has_categories: if not, a segmenter takes the points alone, and `labels` is zero.
    """

    points: Any
    labels: np.ndarray
    parts: Any = None
    has_categories: bool = True

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, chosen: np.ndarray) -> Split:
        rows = np.arange(len(self))[chosen]

        def select(array: Any) -> Any:
            if type(array) is np.ndarray:
                return array[rows]
            return Selection(lambda some: array[rows[some]], (len(rows), *array.shape[1:]))

        parts = None if self.parts is None else select(self.parts)
        return replace(self, points=select(self.points), labels=self.labels[rows], parts=parts)

    def label_counts(self, size: int) -> np.ndarray:
        """How many clouds have each label or, with parts, how many stored points."""
        if self.parts is None:
            return np.bincount(self.labels, minlength=size)
        blocks = (self.parts[start : start + 64] for start in range(0, len(self), 64))
        return sum(
            (np.bincount(parts[parts >= 0], minlength=size) for parts in blocks),
            np.zeros(size, int),
        )

    def hold_out(self, fraction: float, seed: int) -> tuple[Split, Split]:
        """Returns the rest, and that fraction of each class. A class of two or more is in both."""
        held = np.zeros(len(self), bool)
        random = np.random.default_rng(seed)
        for label in np.unique(self.labels) if fraction > 0 else []:
            members = np.flatnonzero(self.labels == label)
            count = held_out_count(len(members), fraction)
            held[random.choice(members, count, replace=False)] = True
        return self.subset(~held), self.subset(held)


@dataclass(frozen=True)
class Collection:
    """A data set: its training and test splits, and a name for each label.

    Attributes:
        num_points: a model's input. If more are stored, training draws that many anew each epoch.
        part_counts: for segmentation by category, the parts of each. Part ids run through them.
        benchmark: a key of published figures, if this is a benchmark: `modelnet40`, `shapenetpart`,
            or `scanobjectnn-` and then `obj_only`, `obj_bg` or `pb_t50_rs`.
        channels: what follows xyz.
        up_axis: that of the files, if later ones can be expected to share it.
        repeats_objects: the training split has several copies of an object, so that a validation
            split drawn from it would leak.
        departures: how this copy differs from the official release, a phrase each.
        test_names, fingerprints, notes: of a user's own clouds: where each test cloud is from, what
            identifies each training cloud, and what was found, a sentence each.
    """

    name: str
    class_names: tuple[str, ...]
    train: Split
    test: Split
    num_points: int
    part_counts: tuple[int, ...] | None = None
    benchmark: str | None = None
    channels: Channels = field(default_factory=Channels)
    up_axis: str | None = None
    repeats_objects: bool = False
    departures: tuple[str, ...] = ()
    test_names: tuple[str, ...] = ()
    fingerprints: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    @property
    def task(self) -> Task:
        return "classification" if self.test.parts is None else "segmentation"

    @property
    def is_own(self) -> bool:
        """Whether these are a user's own clouds, and not in a benchmark's layout."""
        return bool(self.test_names)

    @property
    def has_normals(self) -> bool:
        return "normals" in self.channels.features

    def description(self) -> Description:
        return Description(
            self.task,
            self.class_names,
            self.part_counts,
            self.num_points,
            self.channels,
            self.up_axis,
        )
