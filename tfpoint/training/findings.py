"""What a test shows beyond its figures: which labels are confused, and the worst mistakes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from tfpoint.data import Collection

MOST_MISTAKES = {"classification": 12, "segmentation": 6}


class Mistake(NamedTuple):
    """`severity` is the confidence in a wrong class, or how far a cloud's IoU is below 1."""

    severity: float
    name: str
    xyz: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


class Findings:
    """`confusion` counts clouds, or points, by their true and their predicted label."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.seen = collection, 0
        self.confusion: Counter[tuple[int, int]] = Counter()
        self.mistakes: list[Mistake] = []

    def add(
        self,
        inputs: Any,
        truth: np.ndarray,
        labels: np.ndarray,
        confidence: np.ndarray,
        figures: np.ndarray,
    ) -> None:
        """Takes the next batch of the test split."""
        points, task = (
            inputs["points"] if isinstance(inputs, dict) else inputs,
            self.collection.task,
        )
        base = labels.max() + 2
        pairs, counts = np.unique(
            (truth * base + labels)[(truth >= 0) & (labels >= 0)], return_counts=True
        )
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self.confusion[divmod(pair, int(base))] += count
        severities = confidence if task == "classification" else 1 - figures
        wrong = ((truth != labels) & (truth >= 0)).reshape(len(truth), -1).any(axis=1)
        for row in np.flatnonzero(wrong).tolist():
            names, number = self.collection.test_names, self.seen + row
            name = names[number] if names else f"Test cloud {number}"
            xyz = points[row, :, :3]
            self.mistakes.append(
                Mistake(float(severities[row]), name, xyz, truth[row], labels[row])
            )
        self.mistakes.sort(key=lambda mistake: -mistake.severity)
        del self.mistakes[MOST_MISTAKES[task] :]
        self.seen += len(truth)
