"""Deep learning on point clouds for TensorFlow 2 and Keras."""

from importlib.metadata import version

from tfpoint import data, io, layers, metrics, models, ops
from tfpoint.inference import Client, export, load, save

__version__ = version("tfpoint")
__all__ = ["Client", "data", "export", "io", "layers", "load", "metrics", "models", "ops", "save"]
