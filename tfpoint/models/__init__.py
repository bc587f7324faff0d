"""The papers' networks, as Keras models."""

from tfpoint.models.oecnn import OECNNClassifier, OECNNSegmenter
from tfpoint.models.pointnet2 import PointNet2Classifier, PointNet2Segmenter
from tfpoint.models.psnet import PSNetClassifier, PSNetSegmenter

__all__ = [
    "OECNNClassifier",
    "OECNNSegmenter",
    "PSNetClassifier",
    "PSNetSegmenter",
    "PointNet2Classifier",
    "PointNet2Segmenter",
]
