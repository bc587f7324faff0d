"""The networks as a Keras user would write them from the papers, in stock ops."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from benchmarks import tensorflow_geometry as geometry
from benchmarks.tensorflow_geometry import gather
from benchmarks.timing import OUTPUTS, Work

type Tensor = keras.KerasTensor


def units(x: Tensor, *widths: int, dropout: float = 0) -> Tensor:
    for width in widths:
        x = keras.layers.Dense(width, use_bias=False)(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
        x = keras.layers.Dropout(dropout)(x) if dropout else x
    return x


def apply(function: Callable[..., tf.Tensor], *inputs: Tensor) -> Tensor:
    class Apply(keras.layers.Layer):
        def call(self, tensors: list[tf.Tensor]) -> tf.Tensor:
            return function(*tensors)

    return Apply(autocast=False)(list(inputs))


def join(*tensors: Tensor) -> Tensor:
    return keras.layers.Concatenate()(list(tensors))


def repeated(x: Tensor, like: Tensor) -> Tensor:
    return keras.layers.RepeatVector(like.shape[1])(x)


def offsets_of(xyz: Tensor, centers: Tensor, near: Tensor) -> Tensor:
    return apply(lambda xyz, at, near: gather(xyz, near) - at[:, :, None], xyz, centers, near)


def sample(xyz: Tensor, count: int) -> Tensor:
    return apply(partial(geometry.farthest, count=count), xyz)


def global_features(xyz: Tensor, x: Tensor) -> Tensor:
    return keras.ops.max(units(join(xyz, x), 256, 512, 1024), axis=1)


def oeconvs(xyz: Tensor, per_octant: int, top_k: int) -> tuple[Tensor, Tensor]:
    """The local features and the global ones."""
    size = xyz.shape[1]
    near = apply(partial(geometry.octant_search, radius=0.2, per_octant=per_octant), xyz)
    near = apply(lambda near: tf.reshape(near, [-1, size, 8 * per_octant]), near)
    x, outputs, offsets = xyz, [], offsets_of(xyz, xyz, near)
    for width in (32, 64, 128, 256):
        neighbors = join(offsets, apply(gather, x, near))
        octants = units(keras.layers.Reshape((size, 8, -1))(neighbors), width)
        x = units(keras.layers.Reshape((size, -1))(octants), width) + units(x, width)
        outputs.append(x)
    local = join(*outputs)
    top = apply(lambda x: tf.math.top_k(tf.transpose(x, [0, 2, 1]), top_k).values, local)
    return local, keras.layers.Flatten()(top)


def oecnn_classifier(xyz: Tensor) -> Tensor:
    return units(oeconvs(xyz, 2, 4)[1], 512, 256, dropout=0.5)


def oecnn_segmenter(xyz: Tensor) -> Tensor:
    local, whole = oeconvs(xyz, 3, 2)
    return units(units(join(repeated(whole, xyz), local), 256, 256, dropout=0.2), 128)


def psnet_stage(xyz: Tensor, x: Tensor, width: int) -> Tensor:
    near = apply(geometry.nearest, xyz)
    offsets = offsets_of(xyz, xyz, near)
    neighbors = join(offsets, apply(gather, x, near))
    x, outputs = keras.ops.max(units(neighbors, width // 2, width // 2, width), axis=2), []
    for _ in range(4):
        p = keras.layers.Dense(10, "relu")(offsets)
        h = units(join(p, p * p, p * p * p), width)
        x = units(keras.layers.Reshape((xyz.shape[1], -1))(h * apply(gather, x, near)), width)
        outputs.append(x)
    return join(*outputs)


def psnet_levels(xyz: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The fine features, the coarse points and theirs."""
    fine, kept = psnet_stage(xyz, xyz, 64), sample(xyz, xyz.shape[1] // 4)
    few = apply(gather, xyz, kept)
    return fine, few, psnet_stage(few, apply(gather, fine, kept), 128)


def psnet_classifier(xyz: Tensor) -> Tensor:
    return units(global_features(*psnet_levels(xyz)[1:]), 512, 256, dropout=0.5)


def psnet_segmenter(xyz: Tensor) -> Tensor:
    fine, few, coarse = psnet_levels(xyz)
    x = units(join(repeated(global_features(few, coarse), few), coarse), 256, 256)
    x = units(join(apply(geometry.interpolate, x, few, xyz), fine), 256, 128)
    return units(units(join(x, xyz), 128, 128, 512, 256), 128, dropout=0.5)


def pointnet2_classifier(xyz: Tensor) -> Tensor:
    x = None
    for count, radius, k, width in ((512, 0.2, 32, 64), (128, 0.4, 64, 128)):
        centers = apply(gather, xyz, sample(xyz, count))
        near = apply(partial(geometry.ball, radius=radius, k=k), centers, xyz)
        neighbors = offsets_of(xyz, centers, near)
        if x is not None:
            neighbors = join(neighbors, apply(gather, x, near))
        xyz, x = centers, keras.ops.max(units(neighbors, width, width, 2 * width), axis=2)
    return units(global_features(xyz, x), 512, 256, dropout=0.5)


NETWORKS = {
    "OECNNClassifier": oecnn_classifier,
    "PSNetClassifier": psnet_classifier,
    "PointNet2Classifier": pointnet2_classifier,
    "OECNNSegmenter": oecnn_segmenter,
    "PSNetSegmenter": psnet_segmenter,
}


def network(name: str, batch: int, size: int) -> keras.Model:
    xyz = keras.Input((size, 3), batch)
    return keras.Model(xyz, keras.layers.Dense(OUTPUTS, dtype="float32")(NETWORKS[name](xyz)))


def steps(name: str, xyz: np.ndarray, labels: np.ndarray, xla: bool) -> dict[str, Work]:
    """Bare functions of fixed shapes, which spare this peer Keras' overhead."""
    model, single = (network(name, batch, xyz.shape[1]) for batch in (len(xyz), 1))
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_weights)

    @tf.function(jit_compile=xla)
    def train(xyz: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = model(xyz, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_weights))
        return loss

    infer, infer_one = (tf.function(network, jit_compile=xla) for network in (model, single))
    return {
        "train": lambda: train(xyz).numpy(),
        "infer": lambda: infer(xyz).numpy(),
        "latency": lambda: infer_one(xyz[:1]).numpy(),
    }
