"""What a prediction returns. `file` is `None` for an array, and `up_axis` the one that was used."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Classification:
    """`probabilities` has one entry for each of the predictor's `class_names`."""

    file: Path | None
    label: int
    name: str
    probability: float
    probabilities: np.ndarray
    up_axis: str


@dataclass(frozen=True)
class Segmentation:
    """An entry for each input point, in order. A point that is not finite has label -1.

    Attributes:
        names: the name of each label that the model can give.
    """

    file: Path | None
    labels: np.ndarray
    confidence: np.ndarray
    names: dict[int, str]
    up_axis: str

    def counts(self) -> dict[str, int]:
        """The points of each label that occurs, by its name."""
        labels, counts = np.unique(self.labels[self.labels != -1], return_counts=True)
        return {self.names[label]: int(count) for label, count in zip(labels, counts, strict=True)}
