"""The figures that the benchmarks report."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def classification_figures(
    labels: np.ndarray, predicted: np.ndarray, class_names: Sequence[str]
) -> dict[str, Any]:
    """Overall accuracy, and the mean accuracy of the classes that occur, as fractions."""
    correct = labels == predicted
    per_class = {
        class_names[label]: {
            "accuracy": float(correct[labels == label].mean()),
            "clouds": int(count),
        }
        for label, count in zip(*np.unique(labels, return_counts=True), strict=True)
    }
    return {
        "overall_accuracy": float(correct.mean()),
        "mean_class_accuracy": float(np.mean([row["accuracy"] for row in per_class.values()])),
        "clouds": len(labels),
        "per_class": per_class,
    }
