"""Compares every op and gradient, on every device, with the portable backend on the CPU."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfpoint import ops
from tfpoint.ops import edges, fused

LENGTHS = [1100, 700]


def _convolve(xyz: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    indices = ops.octant_search(xyz, radius=0.15, per_octant=2).indices
    rows = fused.octant_rows(tf.stack([values, values[..., ::-1]], axis=2), values / 2, indices)
    rows, mean, variance = fused.moments(rows)
    # With ReLU's kink out of reach, rounding cannot make the two sides' gradients differ.
    return fused.octant_dense(
        rows, 0.1 / variance, 5 - mean, tf.stack([tf.eye(values.shape[-1])] * 8)
    )


def _on_edges(xyz: tf.Tensor, values: tf.Tensor) -> list[Any]:
    indices, width = ops.knn(xyz, k=5).indices, values.shape[-1]
    rows = edges.Edges(values / 20, values / 40 - 1, indices)
    powers, matrix, bias = edges.relu_powers(rows, 2), tf.stack([tf.eye(width)] * 2), tf.ones(width)
    return [
        edges.moments(rows)[1],
        edges.linear_moments(powers, matrix),
        edges.modulated_dense(powers, matrix, bias, values, indices, tf.stack([matrix[0]] * 5)),
        # Rounding may pick another winner, so the max's gradient is not compared.
        tf.stop_gradient(edges.dense_max(powers, matrix, bias, matrix[0], False)[0]),
    ]


CHECKS: dict[str, Callable[[tf.Tensor, tf.Tensor], Any]] = {
    "farthest_point_sample": lambda xyz, _: (
        ops.farthest_point_sample(xyz, 64, lengths=LENGTHS),
        # On a GPU, several blocks share a cloud of this size.
        ops.farthest_point_sample(tf.concat([xyz + shift for shift in range(9)], axis=1), 64),
    ),
    "knn": lambda xyz, _: ops.knn(xyz, k=40, lengths=LENGTHS),
    "ball_query": lambda xyz, _: ops.ball_query(xyz, radius=0.2, k=16, lengths=LENGTHS),
    "octant_search": lambda xyz, _: (
        *ops.octant_search(xyz, radius=0.2, per_octant=2, lengths=LENGTHS),
        *ops.octant_search(xyz, radius=0.2, per_octant=3, select="nearest"),
    ),
    "group": lambda xyz, values: ops.group(values, ops.knn(xyz, k=4).indices),
    "interpolate": lambda xyz, values: ops.interpolate(values, xyz, xyz + 0.03, lengths=LENGTHS),
    "top_k_pool": lambda _, values: ops.top_k_pool(values, 6, lengths=LENGTHS),
    "dense": lambda _, values: fused.dense(
        tf.nn.relu(values), tf.transpose(values[0, :70]) / values.shape[-1]
    ),
    "OEConv's steps": _convolve,
    "PSConv's steps": _on_edges,
}


def compare_backends() -> Iterator[tuple[str, str, str, bool]]:
    """Yields a device, the backend that it uses, an op, and whether that agrees."""
    random = np.random.default_rng(0)
    # Points of a lattice spaced 0.1 apart, where the last bit of a distance decides most ties.
    xyz = random.integers(12, size=(2, LENGTHS[0], 3)).astype(np.float32) * np.float32(0.1)
    values = random.standard_normal((2, LENGTHS[0], 20), np.float32)
    with tf.device("CPU:0"), ops.backend("portable"):
        expected = {name: _with_gradients(check, xyz, values) for name, check in CHECKS.items()}
    for device in tf.config.list_logical_devices():
        with tf.device(device.name):
            for name, check in CHECKS.items():
                pairs = zip(_with_gradients(check, xyz, values), expected[name], strict=True)
                agrees = all(_same(ours, theirs) for ours, theirs in pairs)
                yield device.name.removeprefix("/device:"), ops.current_backend(), name, agrees


def _with_gradients(check: Callable[..., Any], *arrays: np.ndarray) -> list[np.ndarray]:
    inputs = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = tf.nest.flatten(check(*inputs))
        losses = [tf.square(result) for result in results if result.dtype.is_floating]
    gradients = tape.gradient(losses, inputs, unconnected_gradients="zero") if losses else []
    return [tensor.numpy() for tensor in (*results, *gradients)]


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    # A GPU's matrix products keep ten bits by default.
    tolerance = 2e-3 * np.abs(theirs).max() if theirs.dtype.kind == "f" else 0
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() <= tolerance)
