"""Deep learning on point clouds for TensorFlow 2 and Keras."""

from importlib.metadata import version

from tfpoint import data, layers, metrics, models, ops

__version__ = version("tfpoint")
__all__ = ["data", "layers", "metrics", "models", "ops"]
