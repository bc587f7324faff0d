"""An order for a cloud's points that depends on where they are, not on how they were stored."""

from typing import Literal, NamedTuple

import tensorflow as tf

from tfpoint.ops import backends


class Order(NamedTuple):
    """The distinct points of each cloud, in the order of their hashes.

    Attributes:
        indices: int32 `[B, N]`. Each distinct point once, by its lowest index; then over again.
        lengths: int32 `[B]`, how many are distinct.
        positions: int32 `[B, N]`, where each point, or its twin, stands in `indices`.
    """

    indices: tf.Tensor
    lengths: tf.Tensor
    positions: tf.Tensor


def hash_order(rows: tf.Tensor, cells: Literal["none", "shuffled", "adjacent"] = "none") -> Order:
    """Orders the finite rows of float32 `[B, N, 3 + C]`: by cell in a fine grid, then by hash.

    Args:
        cells: `"shuffled"` numbers the cells at random: a change of units or origin alters the hash
            of every point, but hardly any point's cell. `"adjacent"` numbers them along a Z-order
            curve, so that neighbours lie close in memory.
    """
    implementation = backends.cpu_only_implementation(rows.dtype)
    return Order(*implementation.hash_order(tf.stop_gradient(rows), cells))
