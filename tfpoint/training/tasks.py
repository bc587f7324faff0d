"""What sets classification and segmentation apart in a training."""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfpoint import answers, metrics, models, preprocessing
from tfpoint.description import Description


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
    sizes: tuple[int | None, ...]

    def __init__(self, description: Description) -> None:
        self.description = description
        self.outputs = len(description.output_names)

    def network(self, name: str) -> type[keras.Model]:
        raise NotImplementedError

    def metric(self) -> metrics.CloudMean:
        raise NotImplementedError

    def answer(
        self, score: answers.Scorer, inputs: Any, up_axes: Sequence[str]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The labels for a batch of stored clouds, and the confidence in each."""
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

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.sizes = (self.outputs,)

    def network(self, name: str) -> type[keras.Model]:
        return getattr(models, f"{_FAMILIES[name]}Classifier")

    def metric(self) -> metrics.CloudMean:
        return metrics.OverallAccuracy(self.outputs)

    def answer(
        self, score: answers.Scorer, inputs: Any, up_axes: Sequence[str]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        scores = answers.classify(score, self.description, inputs, up_axes).probabilities
        return tf.argmax(scores, -1), tf.reduce_max(scores, -1)


class Segmentation(Task):
    titles: ClassVar = {"instance_miou": "instance mIoU", "class_miou": "class mIoU"}
    class_figure, class_title = "miou", "mIoU"

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.part_counts = description.part_counts
        self.sizes = (self.outputs, len(self.part_counts) if self.part_counts else None)

    def network(self, name: str) -> type[keras.Model]:
        return getattr(models, f"{_FAMILIES[name]}Segmenter")

    def metric(self) -> metrics.CloudMean:
        if self.part_counts is None:
            return metrics.LabelMeanIoU(self.outputs)
        return metrics.InstanceMeanIoU(self.part_counts)

    def answer(
        self, score: answers.Scorer, inputs: Any, up_axes: Sequence[str]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        points, categories = (
            (inputs["points"], inputs["category"]) if self.part_counts else (inputs, None)
        )
        clouds = preprocessing.normalize(points, None)
        return answers.segment(score, self.description, clouds, categories, up_axes)[:2]


_FAMILIES = {"oecnn": "OECNN", "psnet": "PSNet", "pointnet2": "PointNet2"}
TASKS: dict[str, type[Task]] = {"classification": Classification, "segmentation": Segmentation}


def task_of(description: Description) -> Task:
    return TASKS[description.task](description)
