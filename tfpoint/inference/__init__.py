"""A trained run, put to use."""

from tfpoint.inference.client import Client
from tfpoint.inference.exporting import export
from tfpoint.inference.predictor import Predictor, load
from tfpoint.inference.results import Classification, Segmentation
from tfpoint.inference.saving import save

__all__ = ["Classification", "Client", "Predictor", "Segmentation", "export", "load", "save"]
