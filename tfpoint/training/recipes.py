"""How to train: the paper's way, or a later and faster one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import keras
import tensorflow as tf

from tfpoint.data import Augmentation
from tfpoint.training.muon import Muon

WARMUP_SHARE = 0.05
# Enough for batch normalisation's moving statistics to forget earlier weights.
SETTLING_CLOUDS = 320
# A label's weight in the loss is its count to this power.
CLASS_WEIGHTS = {"none": 0.0, "sqrt": -0.5, "balanced": -1.0}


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
        muon: the optimiser is `Muon`, not Adam.
        redraws: a classifier that takes fewer points than a benchmark's usual number gets new ones
            in each epoch, not always the first.
        validation_fraction: of each class in the training split, held out and scored every epoch.
        num_points: of a cloud, if the data has that many. `None` leaves it to the data.
        normals: they are an input, if the data has them.
        class_weights: a key of `CLASS_WEIGHTS`.
        category_weight: of the share of a segmenter's loss that is due to other categories' parts.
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
    num_points: int | None = None
    normals: bool = False
    class_weights: str = "none"
    muon: bool = False
    redraws: bool = False
    category_weight: float = 1.0

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Recipe:
        """A field that a stored run lacks gets its default, which must change nothing."""
        return replace(cls(**config), augmentation=Augmentation(**config["augmentation"]))

    def settling_steps(self, steps_per_epoch: int) -> int:
        """Steps past the cosine's end, which move nothing but the moving statistics.

        A longer training needs none, since its weights hardly change in its last tenth.
        """
        steps = math.ceil(SETTLING_CLOUDS / self.batch_size)
        is_short = self.epochs * steps_per_epoch < 10 * steps
        return steps if self.schedule == "cosine" and is_short else 0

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
        kind = Muon if self.muon else keras.optimizers.Adam
        optimizer = kind(rate, weight_decay=self.weight_decay or None)
        optimizer.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
        return optimizer


# After PointNeXt (Qian et al., 2022), but for the optimiser.
_MODERN = Recipe(
    "modern",
    epochs=30,
    batch_size=32,
    learning_rate=6e-3,
    schedule="cosine",
    augmentation=Augmentation(stretch=1.2),
    weight_decay=0.05,
    label_smoothing=0.2,
    validation_fraction=0.05,
    muon=True,
    redraws=True,
)
_MODERN_PARTS = replace(_MODERN, batch_size=16, label_smoothing=0.0)
# Octants show which points lie in exactly one plane, as they do in CAD and never in a scan.
_OFF_PLANE = replace(_MODERN.augmentation, occasional_jitter=0.02)
MODERN = {
    ("psnet", "classification"): _MODERN,
    # The category is given. Learning to carry it through so many layers would slow all the rest.
    ("psnet", "segmentation"): replace(_MODERN_PARTS, category_weight=0.05),
    ("oecnn", "classification"): replace(_MODERN, augmentation=_OFF_PLANE),
    ("oecnn", "segmentation"): replace(_MODERN_PARTS, augmentation=_OFF_PLANE),
    ("pointnet2", "classification"): _MODERN,
    ("pointnet2", "segmentation"): _MODERN_PARTS,
}

# OECNN's paper gives no epochs or schedule, nor a point count for parts, so PSNet's apply.
_PSNET = Recipe(
    "paper",
    epochs=250,
    batch_size=32,
    learning_rate=1e-3,
    schedule="steps",
    augmentation=Augmentation(jitter=0.01),
    num_points=1024,
)
PAPER = {
    ("psnet", "classification"): replace(
        _PSNET, augmentation=Augmentation(rotate=True, jitter=0.01)
    ),
    ("psnet", "segmentation"): _PSNET,
    ("oecnn", "classification"): replace(
        _PSNET, augmentation=Augmentation(rotate=True, jitter=0.02, dropout=0.875), normals=True
    ),
    ("oecnn", "segmentation"): replace(
        _PSNET, batch_size=16, augmentation=Augmentation(jitter=0.02)
    ),
    ("pointnet2", "classification"): replace(
        _PSNET,
        epochs=251,
        batch_size=16,
        augmentation=Augmentation(rotate=True, tilt=0.06, jitter=0.01),
    ),
    ("pointnet2", "segmentation"): replace(_PSNET, epochs=201, num_points=2048, normals=True),
}


def find_recipe(name: str, model: str, task: str) -> Recipe:
    return {"modern": MODERN, "paper": PAPER}[name][model, task]
