"""A network under training: its step, and the state that a checkpoint holds.

Keras' `fit` is not used, since it fails on several workers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfpoint.training.losses import batch_loss
from tfpoint.training.recipes import Recipe
from tfpoint.training.tasks import Task


class Learner:
    """Holds the network that `build` makes, which gives logits, on every replica."""

    def __init__(
        self,
        build: Callable[[], keras.Model],
        task: Task,
        recipe: Recipe,
        steps_per_epoch: int,
        strategy: tf.distribute.Strategy,
        scale_loss: bool,
        weights: np.ndarray,
    ) -> None:
        self.strategy, self.recipe, self.scale_loss = strategy, recipe, scale_loss
        self.metric, self.weights = task.metric(), weights
        self.part_counts = task.description.part_counts
        with strategy.scope():
            self.network = build()
            self.optimizer = recipe.optimizer(steps_per_epoch)
            if scale_loss:
                self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer)
            self.optimizer.build(self.network.trainable_variables)
        # Unlike its weights, a model's variables include the state of each dropout's generator.
        self._variables = [*self.network.variables, *self.optimizer.variables]
        self.step = tf.function(self._step, autograph=False)

    def state(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._variables]

    def restore(self, state: Sequence[np.ndarray]) -> None:
        """Raises ValueError if `state` is another network's."""
        for variable, value in zip(self._variables, state, strict=True):
            variable.assign(value)

    def _step(self, batch: Any) -> tf.Tensor:
        """Learns from a batch. Returns its loss, and its clouds' mean figure."""
        return self.strategy.reduce("SUM", self.strategy.run(self._replica_step, batch), axis=None)

    @tf.autograph.experimental.do_not_convert
    def _replica_step(self, inputs: Any, labels: tf.Tensor) -> tf.Tensor:
        share, variables = 1 / self.strategy.num_replicas_in_sync, self.network.trainable_variables
        with tf.GradientTape() as tape:
            logits = self.network(inputs, training=True)
            loss = share * batch_loss(
                self.part_counts, self.recipe, inputs, labels, logits, self.weights
            )
            scaled = self.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, variables)
        if self.scale_loss and share < 1:
            # Keras skips a step that overflows, but each replica decides by its own gradients.
            nan_if_any_overflows = tf.distribute.get_replica_context().all_reduce(
                "SUM", 0 * tf.linalg.global_norm(gradients)
            )
            gradients[-1] += nan_if_any_overflows
        self.optimizer.apply(gradients, variables)
        _, figures = self.metric.measure(labels, logits)
        return tf.stack([loss, share * tf.cast(tf.reduce_mean(figures), loss.dtype)])
