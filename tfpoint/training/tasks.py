"""What sets classification and segmentation apart in a training."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfpoint import metrics, models, preprocessing
from tfpoint.data import Collection

# From a model's inputs to its probabilities.
Scorer = Callable[[Any], tf.Tensor]


class Task:
    """A kind of answer, and how it is scored.

    Attributes:
        titles: for the mean over clouds, and then the mean over classes, by their keys.
        class_figure, class_title: the key and the heading of a single class's figure.
        sizes: the first arguments of a network.
    """

    titles: ClassVar[dict[str, str]]
    class_figure: ClassVar[str]
    class_title: ClassVar[str]
    sizes: tuple[int, ...]

    def network(self, name: str) -> type[keras.Model]:
        raise NotImplementedError

    def metric(self) -> metrics.CloudMean:
        raise NotImplementedError

    def answer(self, score: Scorer, inputs: Any, num_points: int) -> tf.Tensor:
        """The labels for a batch of whole stored clouds."""
        raise NotImplementedError

    def means(self, metric: metrics.CloudMean) -> dict[str, float]:
        values = metric.mean_over_clouds(), metric.mean_over_classes()
        return dict(zip(self.titles, map(float, values), strict=True))


class Classification(Task):
    titles: ClassVar = {
        "overall_accuracy": "overall accuracy",
        "mean_class_accuracy": "mean class accuracy",
    }
    class_figure, class_title = "accuracy", "Accuracy"

    def __init__(self, num_classes: int) -> None:
        self.sizes = (num_classes,)

    def network(self, name: str) -> type[keras.Model]:
        return getattr(models, f"{_FAMILIES[name]}Classifier")

    def metric(self) -> metrics.CloudMean:
        return metrics.OverallAccuracy(self.sizes[0])

    def answer(self, score: Scorer, inputs: Any, num_points: int) -> tf.Tensor:
        return tf.argmax(score(inputs), -1)


class Segmentation(Task):
    titles: ClassVar = {"instance_miou": "instance mIoU", "class_miou": "class mIoU"}
    class_figure, class_title = "miou", "mIoU"

    def __init__(self, part_counts: Sequence[int]) -> None:
        self.part_counts = part_counts
        self.sizes = (sum(part_counts), len(part_counts))

    def network(self, name: str) -> type[keras.Model]:
        return getattr(models, f"{_FAMILIES[name]}Segmenter")

    def metric(self) -> metrics.CloudMean:
        return metrics.InstanceMeanIoU(self.part_counts)

    def answer(self, score: Scorer, inputs: Any, num_points: int) -> tf.Tensor:
        def score_samples(samples: tf.Tensor, clouds: tf.Tensor) -> tf.Tensor:
            categories = tf.gather(inputs["category"], clouds)
            scores = score({"points": samples, "category": categories})
            return preprocessing.within_category(scores, categories, self.part_counts)

        return preprocessing.label_points(score_samples, inputs["points"], None, num_points).labels


_FAMILIES = {"oecnn": "OECNN", "psnet": "PSNet", "pointnet2": "PointNet2"}
TASKS: dict[str, type[Task]] = {"classification": Classification, "segmentation": Segmentation}


def task_of(collection: Collection) -> Task:
    if collection.part_counts is None:
        return Classification(len(collection.class_names))
    return Segmentation(collection.part_counts)
