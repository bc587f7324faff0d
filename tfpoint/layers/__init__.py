"""Keras layers on whole clouds. Neither the points' order nor the batch changes an answer."""

from tfpoint.layers.abstraction import GlobalAbstraction, NeighborMLP, SetAbstraction
from tfpoint.layers.cloud import CanonicalCloud, Canonicalization, CategoryEncoding
from tfpoint.layers.oeconv import OEConv
from tfpoint.layers.pointsift import PointSIFTUnit
from tfpoint.layers.propagation import FeaturePropagation
from tfpoint.layers.psconv import PSConv
from tfpoint.layers.searches import BallQuery, FarthestPointSampling, NearestNeighbors, OctantSearch
from tfpoint.layers.transfer import Grouping, Interpolation, TopKPooling
from tfpoint.layers.units import BatchNormReLU, DenseUnit

__all__ = [
    "BallQuery",
    "BatchNormReLU",
    "CanonicalCloud",
    "Canonicalization",
    "CategoryEncoding",
    "DenseUnit",
    "FarthestPointSampling",
    "FeaturePropagation",
    "GlobalAbstraction",
    "Grouping",
    "Interpolation",
    "NearestNeighbors",
    "NeighborMLP",
    "OEConv",
    "OctantSearch",
    "PSConv",
    "PointSIFTUnit",
    "SetAbstraction",
    "TopKPooling",
]
