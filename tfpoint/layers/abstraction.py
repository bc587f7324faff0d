"""PointNet++'s way down (Qi et al., 2017): a shared MLP over neighbours, and their max."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfpoint import ops
from tfpoint.layers.base import PointLayer, Shape, register
from tfpoint.layers.neighborhood import NeighborhoodLayer, add_kernel, near_zero, project, unpadded
from tfpoint.layers.searches import BallQuery, FarthestPointSampling, NearestNeighbors
from tfpoint.layers.units import BatchNormReLU, Units
from tfpoint.ops import arguments, coordinates, edges, fused


class PooledMLP(PointLayer):
    """Units over each neighbour's offset and features, then the max over the neighbours."""

    def __init__(self, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = arguments.positive_ints("widths", widths)
        self.norms = [
            BatchNormReLU(dtype=self.dtype_policy, name=f"norm{number}")
            for number in range(1, len(self.widths) + 1)
        ]

    def build(self, features_shape: Shape) -> None:
        self.kernels, inputs = [], 3 + (features_shape[-1] or 0)
        for number, (norm, width) in enumerate(zip(self.norms, self.widths, strict=True), start=1):
            self.kernels.append(add_kernel(self, f"kernel{number}", inputs, width))
            norm.build((None, width))
            inputs = width

    def call(
        self,
        xyz: tf.Tensor,
        features: tf.Tensor,
        centers: tf.Tensor,
        indices: tf.Tensor,
        training: bool = False,
    ) -> tf.Tensor:
        first = edges.Edges(*project(xyz, features, centers, self.kernels[0]), indices)
        if len(self.widths) == 3:
            return self._fused(first, training)
        x = self.norms[0](first.tensor(), training=training)
        for kernel, norm in zip(self.kernels[1:], self.norms[1:], strict=True):
            x = norm(fused.dense(x, tf.cast(kernel, self.compute_dtype)), training=training)
        return tf.reduce_max(x, axis=2)

    def _fused(self, first: edges.Edges, training: bool) -> tf.Tensor:
        """The papers' depth, for which there are kernels that store no row of a neighbour."""
        x = edges.relu_powers(self.norms[0].of_edges(first, training), degree=1)
        matrix, bias = self.norms[1].of_linear_map(
            x, self.kernels[1][None], first.indices, training
        )
        # The last batch norm and ReLU rise or fall with their input, so the max can come first.
        last = self.norms[2]
        signs = tf.where(last.gamma < 0, -tf.ones_like(last.gamma), 1)
        kernel = tf.cast(self.kernels[2] * signs, self.compute_dtype)
        y, moments = edges.dense_max(x, matrix, bias, kernel, last.measures(training))
        if moments is not None:
            moments = (moments[0] * signs, moments[1])
        scale, shift = last.scale_and_shift(moments, tf.shape(first.indices))
        return tf.cast(fused.scale_shift_relu(y, scale * signs, shift), self.compute_dtype)


@register
class NeighborMLP(NeighborhoodLayer):
    """The start of a PSNet stage: a shared MLP over each point's k nearest, and their max.

    `layer(xyz [B, N, 3], features [B, N, C], neighbors=None)` gives `[B, N, widths[-1]]`. The other
    arguments are as for `PSConv`.
    """

    def __init__(
        self, widths: Sequence[int], k: int = 16, *, assume_finite: bool = False, **kwargs: Any
    ) -> None:
        widths = arguments.positive_ints("widths", widths)
        super().__init__(widths[-1], NearestNeighbors(k, name="search"), assume_finite, **kwargs)
        self.widths, self.k = widths, self.search.k
        self.mlp = PooledMLP(widths, dtype=self.dtype_policy, name="mlp")

    def add_weights(self, slots: int, channels: int) -> None:
        self.mlp.build((None, channels))

    def convolve(
        self, xyz: tf.Tensor, features: tf.Tensor, indices: tf.Tensor, training: bool
    ) -> tf.Tensor:
        return self.mlp(xyz, features, xyz, indices, training=training)


@register
class SetAbstraction(PointLayer):
    """`layer(xyz [B, N, 3], features=None)` gives `centers [B, S, 3]` and their features.

    It samples S farthest points. Around each, a shared MLP maps the offsets and features of up to k
    points in a ball, and the max is kept. For several scales, give a list of radii, and one k and
    one list of widths for each; their outputs are joined.

    Args:
        num_samples: S.
        radius: of the ball, in the units of `xyz`.
        k: the points in the ball. If there are fewer, the first fills the rest.
        widths: the channels of the MLP's units. Three units run fastest.
    """

    def __init__(
        self,
        num_samples: int,
        radius: float | Sequence[float],
        k: int | Sequence[int],
        widths: Sequence[Any],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_samples, self.radius, self.k, self.widths = num_samples, radius, k, widths
        scales: Any = (
            (radius, k, widths) if isinstance(radius, Sequence) else ([radius], [k], [widths])
        )
        if not scales[0] or not all(
            isinstance(values, Sequence) and len(values) == len(scales[0]) for values in scales
        ):
            raise ValueError(
                "k and widths must have an entry for each radius; "
                f"received {radius=}, {k=}, {widths=}."
            )
        self.sampling = FarthestPointSampling(num_samples, name="sampling")
        self.balls, self.mlps = [], []
        for number, (reach, count, units) in enumerate(zip(*scales, strict=True), start=1):
            self.balls.append(BallQuery(reach, count, name=f"ball{number}"))
            self.mlps.append(PooledMLP(units, dtype=self.dtype_policy, name=f"mlp{number}"))

    def build(self, xyz_shape: Shape, features_shape: Shape | None = None) -> None:
        for search in (self.sampling, *self.balls):
            search.build(xyz_shape)
        if features_shape:
            arguments.check_layout("features", features_shape)
        for mlp in self.mlps:
            mlp.build(features_shape or (None, 0))

    def call(
        self, xyz: tf.Tensor, features: tf.Tensor | None = None, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        xyz = arguments.coordinates("xyz", xyz)
        features = xyz[..., :0] if features is None else arguments.features("features", features)
        arguments.same_leading("features", features, "xyz", xyz, 2)
        chosen = self.sampling(xyz)
        local = unpadded(near_zero(xyz, self.variable_dtype), xyz)
        inputs = (local, unpadded(features, xyz), ops.group(local, chosen))
        centers = ops.group(xyz, chosen)
        scales = [
            mlp(*inputs, ball(xyz, centers).indices, training=training)
            for ball, mlp in zip(self.balls, self.mlps, strict=True)
        ]
        return centers, tf.concat(scales, axis=-1)

    def compute_output_spec(
        self, xyz: keras.KerasTensor, features: keras.KerasTensor | None = None
    ) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        leading, channels = (xyz.shape[0], self.num_samples), sum(m.widths[-1] for m in self.mlps)
        return (
            keras.KerasTensor((*leading, 3), xyz.dtype),
            keras.KerasTensor((*leading, channels), self.compute_dtype),
        )


@register
class GlobalAbstraction(PointLayer):
    """`layer(xyz [B, N, 3], features [B, N, C])` gives `[B, widths[-1]]`.

    A shared MLP maps each point's coordinates and features, and the max over the cloud is kept.
    """

    def __init__(self, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = arguments.positive_ints("widths", widths)
        self.units = Units(self.widths, dtype=self.dtype_policy, name="units")

    def build(self, xyz_shape: Shape, features_shape: Shape) -> None:
        arguments.check_layout("xyz", xyz_shape, 3)
        arguments.check_layout("features", features_shape)
        self.units.build((None, 3 + (features_shape[-1] or 0)))

    def call(self, xyz: tf.Tensor, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        xyz = arguments.coordinates("xyz", xyz)
        arguments.same_leading("features", features, "xyz", xyz, 2)
        x = tf.concat([tf.cast(part, self.compute_dtype) for part in (xyz, features)], axis=-1)
        x = self.units(ops.group(x, _stand_ins(xyz)), training=training)
        return ops.top_k_pool(x, 1)[:, 0]

    def compute_output_shape(self, xyz_shape: Shape) -> Shape:
        return (xyz_shape[0], self.widths[-1])


def _stand_ins(xyz: tf.Tensor) -> tf.Tensor:
    """Each point's index or, if it is not finite, a finite point's, which changes no max."""
    real = coordinates.real_points(xyz)
    first = tf.argmax(tf.cast(real, tf.float32), axis=1)[:, None]
    return tf.cast(tf.where(real, tf.range(tf.shape(xyz)[1], dtype=tf.int64), first), tf.int32)
