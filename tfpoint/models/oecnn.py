"""OECNN, from "Orientation-Encoding CNN for Point Cloud Classification and Segmentation" (2021)."""

from collections.abc import Sequence
from typing import Any

import keras

from tfpoint import layers
from tfpoint.layers.base import register
from tfpoint.layers.oeconv import per_octant
from tfpoint.models.base import PointModel, classification_head, points_input


@register
class OECNNClassifier(PointModel):
    """Labels clouds `[B, N, 3 + extra_channels]`, of any size and order. Defaults are the paper's.

    Args:
        num_classes: the output is `[B, num_classes]`.
        extra_channels: after xyz, such as 3 for normals.
        widths: the channels of each OEConv.
        radius: of the search that the OEConvs share.
        num_neighbors: in that search; a multiple of 8.
        top_k: how many values of each channel the pooling keeps.
        dropout: the rate in the head.
        normalize: centre each cloud and scale it to the unit sphere.
        classifier_activation: `None` gives logits.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        extra_channels: int = 0,
        widths: Sequence[int] = (32, 64, 128, 256),
        radius: float = 0.2,
        num_neighbors: int = 16,
        top_k: int = 4,
        dropout: float = 0.5,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "oecnn_classifier",
        **kwargs: Any,
    ) -> None:
        points = points_input(extra_channels)
        cloud = layers.Canonicalization(normalize, name="cloud")(points)
        near = layers.OctantSearch(radius, per_octant(num_neighbors), name="octants")(cloud.xyz)
        x, pooled = cloud.features, []
        for number, width in enumerate(widths, start=1):
            x = layers.OEConv(width, radius, num_neighbors, name=f"oeconv{number}")(
                cloud.xyz, x, near
            )
            # The paper joins the outputs and then pools. This is the same, without the copy.
            pooled.append(layers.TopKPooling(top_k, name=f"pool{number}")(x, cloud.lengths))
        x = keras.layers.Flatten(name="global_features")(
            keras.layers.Concatenate(name="join")(pooled)
        )
        scores = classification_head(x, num_classes, dropout, classifier_activation)

        settings = {
            "num_classes": num_classes,
            "extra_channels": extra_channels,
            "widths": list(widths),
            "radius": radius,
            "num_neighbors": num_neighbors,
            "top_k": top_k,
            "dropout": dropout,
            "normalize": normalize,
            "classifier_activation": classifier_activation,
        }
        super().__init__(points, scores, settings, name=name, **kwargs)
