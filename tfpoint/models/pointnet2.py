"""PointNet++ (Qi, Yi, Su and Guibas, 2017), the baseline of both papers."""

from typing import Any

import keras

from tfpoint import layers
from tfpoint.layers.base import register
from tfpoint.models.base import (
    PointModel,
    class_scores,
    head,
    make_inputs,
    part_scores,
    settings_of,
)
from tfpoint.ops import arguments

# The radius, k and widths of both set abstractions: with one scale, and with several.
SMALL, LARGE = (64, 64, 128), (128, 128, 256)
FINE_SCALES = ((32, 32, 64), SMALL, (64, 96, 128))
CLASSIFIER_SCALES = {
    False: [(0.2, 32, SMALL), (0.4, 64, LARGE)],
    True: [
        ((0.1, 0.2, 0.4), (16, 32, 128), FINE_SCALES),
        ((0.2, 0.4, 0.8), (32, 64, 128), (SMALL, LARGE, LARGE)),
    ],
}
SEGMENTER_SCALES = {
    False: [(0.2, 64, SMALL), (0.4, 64, LARGE)],
    True: [
        ((0.1, 0.2, 0.4), (32, 64, 128), FINE_SCALES),
        ((0.4, 0.8), (64, 128), (LARGE, (128, 196, 256))),
    ],
}


@register
class PointNet2Classifier(PointModel):
    """Labels clouds `[B, N, 3 + extra_channels]`, of any size and order. Defaults are the authors'.

    Args:
        num_classes: the output is `[B, num_classes]`.
        extra_channels: after xyz, such as 3 for normals.
        num_samples: the centres of the two set abstractions.
        multi_scale: group at several radii (MSG), not one (SSG).
        dropout: the rate in the head.
        normalize: centre each cloud and scale it to the unit sphere.
        classifier_activation: `None` gives logits.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        extra_channels: int = 0,
        num_samples: tuple[int, int] = (512, 128),
        multi_scale: bool = False,
        dropout: float = 0.5,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "pointnet2_classifier",
        **kwargs: Any,
    ) -> None:
        settings = settings_of(locals())
        inputs = make_inputs(extra_channels, normalize)
        *_, x = _abstractions(inputs.cloud, CLASSIFIER_SCALES, settings)
        scores = class_scores(x, num_classes, dropout, classifier_activation)
        super().__init__(inputs.tensors, scores, settings, name=name, **kwargs)


@register
class PointNet2Segmenter(PointModel):
    """Labels each point: `{"points": [B, N, 3 + C], "category": [B]}` to `[B, N, num_parts]`.

    With `num_categories=None` it takes the points alone. The rest is as for `PointNet2Classifier`.
    """

    def __init__(
        self,
        num_parts: int,
        num_categories: int | None = None,
        *,
        extra_channels: int = 0,
        num_samples: tuple[int, int] = (512, 128),
        multi_scale: bool = False,
        dropout: float = 0.5,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "pointnet2_segmenter",
        **kwargs: Any,
    ) -> None:
        settings = settings_of(locals())
        inputs = make_inputs(extra_channels, normalize, num_categories)
        cloud = inputs.cloud
        (xyz1, x1), (xyz2, x2), x = _abstractions(cloud, SEGMENTER_SCALES, settings)
        x = layers.FeaturePropagation((256, 256), name="fp1")(inputs.with_category(x), skip=x2)
        x = layers.FeaturePropagation((256, 128), name="fp2")(x, xyz2, xyz1, x1)
        x = layers.FeaturePropagation((128,) * 3, name="fp3")(x, xyz1, cloud.xyz, cloud.features)
        scores = part_scores(head(x, [128], dropout), cloud, num_parts, classifier_activation)
        super().__init__(inputs.tensors, scores, settings, name=name, **kwargs)


def _abstractions(
    cloud: layers.CanonicalCloud, scales: dict[bool, Any], settings: dict[str, Any]
) -> tuple[Any, Any, keras.KerasTensor]:
    """The centres and features of both levels, and the global features."""
    counts = arguments.positive_ints("num_samples", settings["num_samples"])
    if len(counts) != 2:
        raise ValueError(f"num_samples must be two numbers; received {list(counts)}.")
    fine, coarse = scales[arguments.flag("multi_scale", settings["multi_scale"])]
    extra = cloud.features[..., 3:] if settings["extra_channels"] else None
    first = layers.SetAbstraction(counts[0], *fine, name="sa1")(cloud.xyz, extra)
    second = layers.SetAbstraction(counts[1], *coarse, name="sa2")(*first)
    return (
        first,
        second,
        layers.GlobalAbstraction((256, 512, 1024), name="global_features")(*second),
    )
