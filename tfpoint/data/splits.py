"""Labelled clouds in memory."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Split:
    """`points` float32 `[n, N, 3]`, Y up, and `labels` int32 `[n]`."""

    points: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, chosen: np.ndarray) -> "Split":
        return Split(self.points[chosen], self.labels[chosen])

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
    """A data set: its training and test splits, and a name for each label."""

    name: str
    class_names: tuple[str, ...]
    train: Split
    test: Split
