"""OECNN, from "Orientation-Encoding CNN for Point Cloud Classification and Segmentation" (2021)."""

from collections.abc import Sequence
from typing import Any

import keras

from tfpoint import layers
from tfpoint.layers.base import register
from tfpoint.layers.oeconv import per_octant
from tfpoint.models.base import PointModel, class_scores, make_inputs, part_scores, settings_of
from tfpoint.ops import arguments

OPERATORS = ("oeconv", "center", "pointsift")
# Its square is zero, so a search finds nothing and fills every slot with the centre.
EMPTY_RADIUS = 1e-30


@register
class OECNNClassifier(PointModel):
    """Labels clouds `[B, N, 3 + extra_channels]`, of any size and order. Defaults are the paper's.

    Args:
        num_classes: the output is `[B, num_classes]`.
        extra_channels: after xyz, such as 3 for normals.
        widths: the channels of each convolution.
        radius: of the search; one for all convolutions, or a list.
        num_neighbors: in the search, a multiple of 8; likewise.
        top_k: how many values of each channel the pooling keeps.
        operator: `"oeconv"`; `"center"`, the same with the centre in every slot; or `"pointsift"`.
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
        radius: float | Sequence[float] = 0.2,
        num_neighbors: int | Sequence[int] = 16,
        top_k: int = 4,
        operator: str = "oeconv",
        dropout: float = 0.5,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "oecnn_classifier",
        **kwargs: Any,
    ) -> None:
        settings = settings_of(locals())
        inputs = make_inputs(extra_channels, normalize)
        local = _convolutions(inputs.cloud, widths, radius, num_neighbors, operator)
        x = _global_features(local, inputs.cloud, top_k)
        scores = class_scores(x, num_classes, dropout, classifier_activation)
        super().__init__(inputs.tensors, scores, settings, name=name, **kwargs)


@register
class OECNNSegmenter(PointModel):
    """Labels each point: `{"points": [B, N, 3 + C], "category": [B]}` to `[B, N, num_parts]`.

    With `num_categories=None` it takes the points alone. The rest is as for `OECNNClassifier`.
    """

    def __init__(
        self,
        num_parts: int,
        num_categories: int | None = None,
        *,
        extra_channels: int = 0,
        widths: Sequence[int] = (32, 64, 128, 256),
        radius: float | Sequence[float] = 0.2,
        num_neighbors: int | Sequence[int] = 24,
        top_k: int = 2,
        operator: str = "oeconv",
        dropout: float = 0.2,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "oecnn_segmenter",
        **kwargs: Any,
    ) -> None:
        settings = settings_of(locals())
        inputs = make_inputs(extra_channels, normalize, num_categories)
        local = _convolutions(inputs.cloud, widths, radius, num_neighbors, operator)
        x = inputs.with_category(_global_features(local, inputs.cloud, top_k))
        skip = keras.layers.Concatenate(name="local_features")(local)
        x = layers.FeaturePropagation([256], name="propagation")(x, skip=skip)
        for number, width in enumerate((256, 128), start=1):
            x = keras.layers.Dropout(dropout, name=f"dropout{number}")(x)
            x = layers.DenseUnit(width, name=f"head{number}")(x)
        scores = part_scores(x, inputs.cloud, num_parts, classifier_activation)
        super().__init__(inputs.tensors, scores, settings, name=name, **kwargs)


def _convolutions(
    cloud: layers.CanonicalCloud, widths: Any, radius: Any, num_neighbors: Any, operator: str
) -> list[keras.KerasTensor]:
    """Each layer's output. Layers with the same radius and neighbours share a search."""
    arguments.one_of("operator", operator, OPERATORS)
    widths = arguments.positive_ints("widths", widths)
    radii = _one_a_layer("radius", EMPTY_RADIUS if operator == "center" else radius, widths)
    sizes = _one_a_layer("num_neighbors", num_neighbors, widths)
    x, outputs, searches = cloud.features, [], {}
    for number, (width, reach, size) in enumerate(zip(widths, radii, sizes, strict=True), start=1):
        options: dict[str, Any] = {"assume_finite": True, "name": f"conv{number}"}
        if operator == "pointsift":
            conv, search = layers.PointSIFTUnit(width, reach, **options), (reach, 1, "nearest")
        else:
            conv, search = (
                layers.OEConv(width, reach, size, **options),
                (reach, per_octant(size), "first"),
            )
        if search not in searches:
            searches[search] = layers.OctantSearch(*search, name=f"octants{number}")(cloud.xyz)
        outputs.append(x := conv(cloud.xyz, x, searches[search]))
    return outputs


def _one_a_layer(name: str, value: Any, widths: Sequence[int]) -> Sequence[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [value] * len(widths)
    if len(value) != len(widths):
        raise ValueError(f"{name} must be one value or {len(widths)}; received {value}.")
    return value


def _global_features(
    local: list[keras.KerasTensor], cloud: layers.CanonicalCloud, top_k: int
) -> keras.KerasTensor:
    # The paper joins the outputs and then pools. This is the same, without the copy.
    pooled = [
        layers.TopKPooling(arguments.positive_int("top_k", top_k), name=f"pool{number}")(
            x, cloud.lengths
        )
        for number, x in enumerate(local, start=1)
    ]
    joined = keras.layers.Concatenate(name="join")(pooled)
    return keras.layers.Flatten(name="global_features")(joined)
