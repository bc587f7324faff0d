"""PSNet, from "Learning Polynomial-Based Separable Convolution for 3D Point Cloud Analysis"."""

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

# A level is a stage's points and its output.
Level = tuple[keras.KerasTensor, keras.KerasTensor]
CONV_SETTINGS = ("k", "separable", "projections", "degree", "activation")
MOST_STAGES = 5


@register
class PSNetClassifier(PointModel):
    """Labels clouds `[B, N, 3 + extra_channels]`, of any size and order. Defaults are the paper's.

    Args:
        num_classes: the output is `[B, num_classes]`.
        extra_channels: after xyz, such as 3 for normals.
        num_stages: each after the first has a quarter of the points and twice the channels.
        convs_per_stage: the PSConvs whose outputs a stage joins.
        width: the channels of each PSConv in the first stage.
        k, separable, projections, degree, activation: as for `layers.PSConv`.
        dropout: the rate in the head.
        normalize: centre each cloud and scale it to the unit sphere.
        classifier_activation: `None` gives logits.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        extra_channels: int = 0,
        num_stages: int = 2,
        convs_per_stage: int = 4,
        width: int = 64,
        k: int = 16,
        separable: bool = True,
        projections: int | None = 10,
        degree: int = 3,
        activation: str = "relu",
        dropout: float = 0.5,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "psnet_classifier",
        **kwargs: Any,
    ) -> None:
        settings = settings_of(locals())
        inputs = make_inputs(extra_channels, normalize)
        x = _global_features(*_stages(inputs.cloud, settings, skips=False))
        scores = class_scores(x, num_classes, dropout, classifier_activation)
        super().__init__(inputs.tensors, scores, settings, name=name, **kwargs)


@register
class PSNetSegmenter(PointModel):
    """Labels each point: `{"points": [B, N, 3 + C], "category": [B]}` to `[B, N, num_parts]`.

    With `num_categories=None` it takes the points alone. The rest is as for `PSNetClassifier`.
    """

    def __init__(
        self,
        num_parts: int,
        num_categories: int | None = None,
        *,
        extra_channels: int = 0,
        num_stages: int = 2,
        convs_per_stage: int = 4,
        width: int = 64,
        k: int = 16,
        separable: bool = True,
        projections: int | None = 10,
        degree: int = 3,
        activation: str = "relu",
        dropout: float = 0.5,
        normalize: bool = True,
        classifier_activation: str | None = "softmax",
        name: str = "psnet_segmenter",
        **kwargs: Any,
    ) -> None:
        settings = settings_of(locals())
        inputs = make_inputs(extra_channels, normalize, num_categories)
        *finer, (xyz, skip) = _stages(inputs.cloud, settings, skips=True)
        x = inputs.with_category(_global_features((xyz, skip)))
        x = layers.FeaturePropagation((256, 256), name="propagation1")(x, skip=skip)
        for number, (queries, skip) in enumerate(reversed(finer), start=2):
            propagation = layers.FeaturePropagation((256, 128), name=f"propagation{number}")
            x, xyz = propagation(x, xyz, queries, skip), queries
        # The last propagation stays at the input's points, so it has nothing to interpolate.
        x = keras.layers.Concatenate(name="with_input")([x, inputs.cloud.features])
        for number in (1, 2):
            x = layers.DenseUnit(128, name=f"last_propagation{number}")(x)
        # As in PointNet++'s segmenter, only the last unit has dropout.
        for units in (512, 256):
            x = layers.DenseUnit(units, name=f"head{units}")(x)
        x = head(x, [128], dropout)
        scores = part_scores(x, inputs.cloud, num_parts, classifier_activation)
        super().__init__(inputs.tensors, scores, settings, name=name, **kwargs)


def _stages(cloud: layers.CanonicalCloud, settings: dict[str, Any], skips: bool) -> list[Level]:
    """The last level and, with `skips`, those before it."""
    stages = arguments.one_of(
        "num_stages", settings["num_stages"], tuple(range(1, MOST_STAGES + 1))
    )
    stages = arguments.positive_int("num_stages", stages)
    xyz, x, levels = cloud.xyz, cloud.features, []
    for stage in range(1, stages):
        kept = layers.FarthestPointSampling(stride=4, name=f"sampling{stage + 1}")(xyz)
        if skips:
            levels.append((xyz, x := _stage(stage, xyz, x, settings)))
            x = layers.Grouping(name=f"features{stage + 1}")(x, kept)
        else:
            x = _stage(stage, xyz, x, settings, kept)
        xyz = layers.Grouping(name=f"points{stage + 1}")(xyz, kept)
    return [*levels, (xyz, _stage(stages, xyz, x, settings))]


def _stage(
    stage: int,
    xyz: keras.KerasTensor,
    x: keras.KerasTensor,
    settings: dict[str, Any],
    at: keras.KerasTensor | None = None,
) -> keras.KerasTensor:
    """The joined outputs of a stage's convolutions, at all points or at some."""
    convs = arguments.positive_int("convs_per_stage", settings["convs_per_stage"])
    width = arguments.positive_int("width", settings["width"]) * 2 ** (stage - 1)
    half = max(width // 2, 1)
    options = {name: settings[name] for name in CONV_SETTINGS}
    *inner, last = (
        layers.PSConv(width, **options, assume_finite=True, name=f"conv{stage}_{number}")
        for number in range(1, convs + 1)
    )
    near = layers.NearestNeighbors(settings["k"], name=f"nearest{stage}")(xyz)
    mlp = layers.NeighborMLP((half, half, width), assume_finite=True, name=f"mlp{stage}")
    x, outputs = mlp(xyz, x, near), []
    for conv in inner:
        x = conv(xyz, x, near)
        outputs.append(x if at is None else layers.Grouping(name=f"{conv.name}_kept")(x, at))
    return keras.layers.Concatenate(name=f"stage{stage}")([*outputs, last(xyz, x, near, at=at)])


def _global_features(level: Level) -> keras.KerasTensor:
    return layers.GlobalAbstraction((256, 512, 1024), name="global_features")(*level)
