"""The figures that the benchmarks report, as Keras metrics.

Each takes integer labels as the truth, and either scores or integer labels as the prediction.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfpoint import preprocessing
from tfpoint.layers.base import register
from tfpoint.ops import arguments


class CloudMean(keras.metrics.Metric):
    """The mean of a figure that each cloud has, kept class by class.

    Attributes:
        totals, counts: `[classes]`, the sum of each class's figures, and how many there are.
    """

    def __init__(self, num_classes: int, name: str, dtype: str | None = None) -> None:
        super().__init__(name=name, dtype=dtype or "float64")
        self.num_classes = arguments.positive_int("num_classes", num_classes)
        self.totals, self.counts = (
            self.add_variable((num_classes,), "zeros", self.dtype, name=name)
            for name in ("totals", "counts")
        )

    def measure(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each cloud's class `[B]`, negative for a cloud with no label, and its figure `[B]`."""
        raise NotImplementedError

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """A `sample_weight` for each point weighs a cloud by its mean."""
        classes, figures = self.measure(tf.cast(y_true, tf.int32), tf.convert_to_tensor(y_pred))
        figures = tf.cast(figures, self.dtype)
        members = tf.one_hot(classes, self.num_classes, dtype=self.dtype)
        self._add(members, figures[:, None], sample_weight)

    def _add(self, members: tf.Tensor, figures: tf.Tensor, sample_weight: Any) -> None:
        if sample_weight is not None:
            given = tf.cast(sample_weight, self.dtype)
            weights = tf.reduce_mean(given, tf.range(1, tf.maximum(tf.rank(given), 1)))
            members *= tf.reshape(weights, [-1, 1])
        self.totals.assign_add(tf.reduce_sum(members * figures, axis=0))
        self.counts.assign_add(tf.reduce_sum(members, axis=0))

    def mean_over_clouds(self) -> tf.Tensor:
        return tf.math.divide_no_nan(tf.reduce_sum(self.totals), tf.reduce_sum(self.counts))

    def class_means(self) -> tf.Tensor:
        return tf.math.divide_no_nan(self.totals, self.counts)

    def mean_over_classes(self) -> tf.Tensor:
        """Classes that have not occurred are left out."""
        occurring = tf.math.count_nonzero(self.counts, dtype=self.dtype)
        return tf.math.divide_no_nan(tf.reduce_sum(self.class_means()), occurring)

    def result(self) -> tf.Tensor:
        return self.mean_over_clouds()


@register
class OverallAccuracy(CloudMean):
    """The share of clouds that get their class. The truth is `[B]` or `[B, 1]`."""

    def __init__(self, num_classes: int, name: str = "overall_accuracy", **kwargs: Any) -> None:
        super().__init__(num_classes, name, **kwargs)

    def measure(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        truth = tf.reshape(y_true, [-1])
        predicted = tf.argmax(y_pred, -1) if y_pred.dtype.is_floating else y_pred
        correct = truth == tf.cast(tf.reshape(predicted, [-1]), tf.int32)
        return truth, tf.cast(correct, self.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes}


@register
class MeanClassAccuracy(OverallAccuracy):
    """The mean, over the classes that occur, of each one's accuracy."""

    def __init__(self, num_classes: int, name: str = "mean_class_accuracy", **kwargs: Any) -> None:
        super().__init__(num_classes, name, **kwargs)

    def result(self) -> tf.Tensor:
        return self.mean_over_classes()


@register
class InstanceMeanIoU(CloudMean):
    """The mean IoU of all shapes, by PointNet++'s protocol.

    The truth is `[B, N]`, negative for a point to ignore, and shows each shape's category. A point
    gets the best part of that category. A shape's IoU is the mean over the category's parts, and a
    part in neither truth nor prediction counts as 1.

    Args:
        part_counts: the parts of each category; `[n]` for n parts and no categories.
    """

    def __init__(
        self, part_counts: Sequence[int], name: str = "instance_miou", **kwargs: Any
    ) -> None:
        counts = [arguments.positive_int("part_counts", count) for count in part_counts]
        super().__init__(len(counts), name, **kwargs)
        self.part_counts = counts

    def measure(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        owners = preprocessing.part_categories(self.part_counts)
        some_part = tf.reduce_max(y_true, axis=1)
        categories = tf.where(some_part < 0, -1, tf.gather(owners, tf.maximum(some_part, 0)))
        if y_pred.dtype.is_floating:
            scores = preprocessing.within_category(y_pred, categories, self.part_counts)
            y_pred = tf.argmax(scores, -1)
        shared, union = _overlaps(y_true, y_pred, len(owners), self.dtype)
        ious = tf.where(union > 0, shared / tf.maximum(union, 1), 1)
        own = tf.cast(tf.equal(categories[:, None], owners), self.dtype)
        return categories, tf.math.divide_no_nan(
            tf.reduce_sum(ious * own, 1), tf.reduce_sum(own, 1)
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "part_counts": list(self.part_counts)}


@register
class ClassMeanIoU(InstanceMeanIoU):
    """The mean, over the categories that occur, of each one's `InstanceMeanIoU`."""

    def __init__(self, part_counts: Sequence[int], name: str = "class_miou", **kwargs: Any) -> None:
        super().__init__(part_counts, name, **kwargs)

    def result(self) -> tf.Tensor:
        return self.mean_over_classes()


@register
class LabelMeanIoU(CloudMean):
    """The mean IoU of clouds that have no category. The truth is as for `InstanceMeanIoU`.

    A cloud's IoU is the mean over the labels in its truth or its prediction, since most labels may
    be absent from most clouds. A label's is the mean over the clouds in which it is one of those.
    """

    def __init__(self, num_labels: int, name: str = "instance_miou", **kwargs: Any) -> None:
        super().__init__(num_labels, name, **kwargs)
        self.clouds = CloudMean(1, "clouds", self.dtype)

    def measure(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        present, ious = self._ious(y_true, y_pred)
        count = tf.reduce_sum(present, axis=1)
        return tf.where(count > 0, 0, -1), tf.math.divide_no_nan(tf.reduce_sum(ious, axis=1), count)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y_true, y_pred = tf.cast(y_true, tf.int32), tf.convert_to_tensor(y_pred)
        self._add(*self._ious(y_true, y_pred), sample_weight)
        classes, figures = self.measure(y_true, y_pred)
        self.clouds._add(tf.one_hot(classes, 1, dtype=self.dtype), figures[:, None], sample_weight)

    def mean_over_clouds(self) -> tf.Tensor:
        return self.clouds.result()

    def _ious(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        predicted = tf.argmax(y_pred, -1) if y_pred.dtype.is_floating else y_pred
        shared, union = _overlaps(y_true, predicted, self.num_classes, self.dtype)
        return tf.sign(union), tf.math.divide_no_nan(shared, union)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_labels": self.num_classes}


def _overlaps(
    truth: tf.Tensor, predicted: tf.Tensor, labels: int, dtype: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """The points `[B, labels]` in the intersection and in the union."""
    predicted = tf.where(truth < 0, -1, tf.cast(predicted, tf.int32))

    def count(parts: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reduce_sum(tf.one_hot(parts, labels), axis=1), dtype)

    shared = count(tf.where(predicted == truth, truth, -1))
    return shared, count(truth) + count(predicted) - shared
