"""Data sets, as arrays and as `tf.data` pipelines."""

from tfpoint.data.augmentation import Augmentation
from tfpoint.data.clouds import from_clouds
from tfpoint.data.loading import load
from tfpoint.data.pipeline import evaluation_batches, training_batches
from tfpoint.data.shapes import generate_shapes
from tfpoint.data.splits import Collection, Split

__all__ = [
    "Augmentation",
    "Collection",
    "Split",
    "evaluation_batches",
    "from_clouds",
    "generate_shapes",
    "load",
    "training_batches",
]
