"""How to train: the paper's way, or a later and faster one."""

from dataclasses import dataclass
from typing import Any, Literal

import keras
import tensorflow as tf

from tfpoint.data import Augmentation

WARMUP_SHARE = 0.05


class StepDecay(keras.optimizers.schedules.LearningRateSchedule):
    """PointNet++'s schedule: times 0.7 after every 200,000 clouds, down to 1e-5."""

    def __init__(self, initial_rate: float, batch_size: int) -> None:
        self.initial_rate, self.batch_size = initial_rate, batch_size

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        decays = tf.cast(tf.cast(step, tf.int64) * self.batch_size // 200_000, tf.float32)
        return tf.maximum(self.initial_rate * 0.7**decays, 1e-5)

    def get_config(self) -> dict[str, Any]:
        return {"initial_rate": self.initial_rate, "batch_size": self.batch_size}


@dataclass(frozen=True)
class Recipe:
    """All that decides a training, but for the model, the data and the seed.

    Attributes:
        schedule: `"steps"` is `StepDecay`. `"cosine"` warms up and then falls to zero at the end
            of the last epoch, however many there are.
        validation_fraction: of each class in the training split, held out and scored every epoch.
    """

    name: str
    epochs: int
    batch_size: int
    learning_rate: float
    schedule: Literal["steps", "cosine"]
    augmentation: Augmentation
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    validation_fraction: float = 0.0

    def optimizer(self, steps_per_epoch: int) -> keras.optimizers.Optimizer:
        rate: keras.optimizers.schedules.LearningRateSchedule
        if self.schedule == "steps":
            rate = StepDecay(self.learning_rate, self.batch_size)
        else:
            steps = self.epochs * steps_per_epoch
            warmup = round(WARMUP_SHARE * steps)
            start = self.learning_rate / (warmup + 1)
            rate = keras.optimizers.schedules.CosineDecay(
                start, steps - warmup, warmup_target=self.learning_rate, warmup_steps=warmup
            )
        optimizer = keras.optimizers.Adam(rate, weight_decay=self.weight_decay or None)
        optimizer.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
        return optimizer


RECIPES = {
    "paper": Recipe(
        "paper",
        epochs=250,
        batch_size=32,
        learning_rate=1e-3,
        schedule="steps",
        augmentation=Augmentation(rotate=True, jitter=0.02, dropout=0.875),
    ),
    # After PointNeXt (Qian et al., 2022).
    "modern": Recipe(
        "modern",
        epochs=30,
        batch_size=32,
        learning_rate=2e-3,
        schedule="cosine",
        augmentation=Augmentation(stretch=1.2),
        weight_decay=0.05,
        label_smoothing=0.2,
        validation_fraction=0.05,
    ),
}
