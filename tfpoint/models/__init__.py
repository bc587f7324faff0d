"""The papers' networks, as Keras models."""

from tfpoint.models.oecnn import OECNNClassifier

__all__ = ["OECNNClassifier"]
