"""The figures of the held-out clouds after each epoch. To be cheap, it takes one sample of each."""

from typing import Any

import keras
import tensorflow as tf

from tfpoint import data
from tfpoint.training.losses import batch_loss
from tfpoint.training.recipes import Recipe
from tfpoint.training.tasks import Task


class Validation:
    def __init__(self, model: keras.Model, task: Task, split: data.Split, recipe: Recipe) -> None:
        self.model, self.task, self.recipe, self.clouds = model, task, recipe, len(split)
        self.metric = task.metric()
        self.batches = data.evaluation_batches(
            split, recipe.batch_size, num_points=recipe.num_points
        )
        self.add_batch = tf.function(self._add_batch, self.batches.element_spec, autograph=False)

    def figures(self) -> dict[str, float]:
        if not self.clouds:
            return {}
        self.metric.reset_state()
        loss = sum(float(self.add_batch(*batch)) for batch in self.batches) / self.clouds
        figures = {"loss": loss, **self.task.means(self.metric)}
        return {f"val_{name}": value for name, value in figures.items()}

    def _add_batch(self, inputs: Any, labels: tf.Tensor) -> tf.Tensor:
        """Returns the sum of the clouds' losses."""
        scores = self.model(inputs, training=False)
        self.metric.update_state(labels, scores)
        part_counts = self.task.description.part_counts
        loss = batch_loss(part_counts, self.recipe, inputs, labels, tf.math.log(scores + 1e-30))
        return loss * tf.cast(tf.shape(labels)[0], loss.dtype)
