"""Keras layers on whole clouds. Neither the points' order nor the batch changes an answer."""

from tfpoint.layers.cloud import CanonicalCloud, Canonicalization
from tfpoint.layers.oeconv import OEConv
from tfpoint.layers.searches import BallQuery, FarthestPointSampling, NearestNeighbors, OctantSearch
from tfpoint.layers.transfer import Grouping, Interpolation, TopKPooling
from tfpoint.layers.units import BatchNormReLU, DenseUnit

__all__ = [
    "BallQuery",
    "BatchNormReLU",
    "CanonicalCloud",
    "Canonicalization",
    "DenseUnit",
    "FarthestPointSampling",
    "Grouping",
    "Interpolation",
    "NearestNeighbors",
    "OEConv",
    "OctantSearch",
    "TopKPooling",
]
