"""OECNN and PSNet as a Keras user would write them from the papers, in stock ops."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from benchmarks.timing import Work


def octant_search(xyz: tf.Tensor, radius: float, per_octant: int) -> tf.Tensor:
    size = xyz.shape[1]
    dx, dy, dz = (axis[:, None] - axis[..., None] for axis in tf.unstack(xyz, axis=-1))
    squared = dx * dx + dy * dy + dz * dz
    octant = (
        4 * tf.cast(dx > 0, tf.int32) + 2 * tf.cast(dy > 0, tf.int32) + tf.cast(dz > 0, tf.int32)
    )
    octant = tf.where((squared > 0) & (squared < radius * radius), octant, 8)
    earliness, centers = tf.range(size, 0, -1, tf.float32), tf.range(size)[:, None]
    slots = []
    for number in range(8):
        score, index = tf.math.top_k(tf.where(octant == number, earliness, 0.0), per_octant)
        slots.append(tf.where(score > 0, index, centers))
    return tf.stack(slots, axis=2)


def nearest(xyz: tf.Tensor) -> tf.Tensor:
    """A point's own squared norm does not change the ranking of its neighbours."""
    closeness = tf.matmul(2 * xyz, xyz, transpose_b=True) - tf.reduce_sum(xyz * xyz, -1)[:, None]
    return tf.math.top_k(closeness, 16).indices


def farthest_quarter(xyz: tf.Tensor) -> tf.Tensor:
    batch, size, _ = xyz.shape

    def step(number: tf.Tensor, latest: tf.Tensor, gaps: tf.Tensor, chosen: tf.Tensor) -> tuple:
        chosen = tf.where(tf.range(size // 4) == number, latest[:, None], chosen)
        gaps = tf.minimum(gaps, tf.reduce_sum(tf.square(xyz - gather(xyz, latest)[:, None]), -1))
        return number + 1, tf.argmax(gaps, 1, tf.int32), gaps, chosen

    gaps, chosen = (
        tf.fill([batch, size], np.float32(np.inf)),
        tf.zeros([batch, size // 4], tf.int32),
    )
    start = (0, chosen[:, 0], gaps, chosen)
    return tf.while_loop(lambda *_: True, step, start, maximum_iterations=size // 4)[-1]


def gather(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(x, indices, batch_dims=1)


def units(x: keras.KerasTensor, *widths: int) -> keras.KerasTensor:
    for width in widths:
        x = keras.layers.Dense(width, use_bias=False)(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
    return x


def apply(function: Callable[..., tf.Tensor], *inputs: keras.KerasTensor) -> keras.KerasTensor:
    class Apply(keras.layers.Layer):
        def call(self, tensors: list[tf.Tensor]) -> tf.Tensor:
            return function(*tensors)

    return Apply()(list(inputs))


def oecnn(xyz: keras.KerasTensor) -> keras.KerasTensor:
    size = xyz.shape[1]
    near = apply(lambda xyz: tf.reshape(octant_search(xyz, 0.2, 2), [-1, size, 16]), xyz)
    offsets = apply(lambda xyz, near: gather(xyz, near) - xyz[:, :, None], xyz, near)
    x, outputs = xyz, []
    for width in (32, 64, 128, 256):
        neighbors = keras.ops.concatenate([offsets, apply(gather, x, near)], axis=-1)
        octants = units(keras.layers.Reshape((size, 8, -1))(neighbors), width)
        x = units(keras.layers.Reshape((size, -1))(octants), width) + units(x, width)
        outputs.append(x)
    channels = keras.ops.transpose(keras.ops.concatenate(outputs, axis=-1), (0, 2, 1))
    return keras.layers.Flatten()(apply(lambda x: tf.math.top_k(x, 4).values, channels))


def psnet_stage(xyz: keras.KerasTensor, x: keras.KerasTensor, width: int) -> keras.KerasTensor:
    near = apply(nearest, xyz)
    offsets = apply(lambda xyz, near: gather(xyz, near) - xyz[:, :, None], xyz, near)
    neighbors = keras.ops.concatenate([offsets, apply(gather, x, near)], axis=-1)
    x, outputs = keras.ops.max(units(neighbors, width // 2, width // 2, width), axis=2), []
    for _ in range(4):
        p = keras.layers.Dense(10, "relu")(offsets)
        h = units(keras.ops.concatenate([p, p * p, p * p * p], axis=-1), width)
        x = units(keras.layers.Reshape((xyz.shape[1], -1))(h * apply(gather, x, near)), width)
        outputs.append(x)
    return keras.ops.concatenate(outputs, axis=-1)


def psnet(xyz: keras.KerasTensor) -> keras.KerasTensor:
    x, kept = psnet_stage(xyz, xyz, 64), apply(farthest_quarter, xyz)
    xyz = apply(gather, xyz, kept)
    x = keras.ops.concatenate([xyz, psnet_stage(xyz, apply(gather, x, kept), 128)], axis=-1)
    return keras.ops.max(units(x, 256, 512, 1024), axis=1)


def classifier(family: str, batch: int, size: int) -> keras.Model:
    xyz = keras.Input((size, 3), batch)
    x = {"OECNN": oecnn, "PSNet": psnet}[family](xyz)
    for width in (512, 256):
        x = keras.layers.Dropout(0.5)(units(x, width))
    return keras.Model(xyz, keras.layers.Dense(40)(x))


def steps(family: str, xyz: np.ndarray, labels: np.ndarray, xla: bool) -> dict[str, Work]:
    """Bare functions of fixed shapes, which spare this peer Keras' overhead."""
    model, single = (classifier(family, batch, xyz.shape[1]) for batch in (len(xyz), 1))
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
