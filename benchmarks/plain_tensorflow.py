"""OECNN as a Keras user would write it from the paper, in stock ops."""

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


def unit(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
    x = keras.layers.Dense(width, use_bias=False)(x)
    return keras.layers.ReLU()(keras.layers.BatchNormalization()(x))


def apply(function: Callable[..., tf.Tensor], *inputs: keras.KerasTensor) -> keras.KerasTensor:
    class Apply(keras.layers.Layer):
        def call(self, tensors: list[tf.Tensor]) -> tf.Tensor:
            return function(*tensors)

    return Apply()(list(inputs))


def oecnn(batch: int, size: int) -> keras.Model:
    def gather(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, indices, batch_dims=1)

    xyz = keras.Input((size, 3), batch)
    near = apply(lambda xyz: octant_search(xyz, 0.2, 2), xyz)
    offsets = apply(lambda xyz, near: gather(xyz, near) - xyz[:, :, None, None], xyz, near)
    x, outputs = xyz, []
    for width in (32, 64, 128, 256):
        neighbors = keras.ops.concatenate([offsets, apply(gather, x, near)], axis=-1)
        octants = unit(keras.layers.Reshape((size, 8, -1))(neighbors), width)
        x = unit(keras.layers.Reshape((size, -1))(octants), width) + unit(x, width)
        outputs.append(x)
    channels = keras.ops.transpose(keras.ops.concatenate(outputs, axis=-1), (0, 2, 1))
    x = keras.layers.Flatten()(apply(lambda x: tf.math.top_k(x, 4).values, channels))
    for width in (512, 256):
        x = keras.layers.Dropout(0.5)(unit(x, width))
    return keras.Model(xyz, keras.layers.Dense(40)(x))


def steps(xyz: np.ndarray, labels: np.ndarray, xla: bool) -> dict[str, Work]:
    """Bare functions of fixed shapes, which spare this peer Keras' overhead."""
    model, single, optimizer = (
        oecnn(*xyz.shape[:2]),
        oecnn(1, xyz.shape[1]),
        keras.optimizers.Adam(),
    )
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
