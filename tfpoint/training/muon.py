"""Muon (Jordan et al., 2024), scaled to share Adam's rate and weight decay (Liu et al., 2025).

Keras' own Muon leaves kernels of more than two axes, as the convolutions have, to Adam.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfpoint.models.base import LAST_LAYERS

MOMENTUM = 0.95
# Of a quintic that takes every singular value to about 1 in this many rounds.
COEFFICIENTS, ROUNDS = (3.4445, -4.775, 2.0315), 5
# The root mean square of a typical Adam update.
UPDATE_SIZE = 0.2
# The shorter side of a matrix that is orthogonalised. Larger ones cost more time than they gain.
SIDES = range(12, 257)


def orthogonalized(matrix: tf.Tensor) -> tf.Tensor:
    """Keeps the singular vectors. The rounds work on the shorter side's Gram matrix."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    matrix = tf.math.divide_no_nan(matrix, tf.norm(matrix))
    gram = tf.matmul(matrix, matrix, transpose_a=is_tall, transpose_b=not is_tall)
    product = identity = tf.eye(gram.shape[0])
    first, third, fifth = COEFFICIENTS
    for _ in range(ROUNDS):
        factor = first * identity + third * gram + fifth * gram @ gram
        product = factor if product is identity else factor @ product
        gram = factor @ gram @ factor
    return tf.matmul(matrix, product, transpose_b=True) if is_tall else product @ matrix


class Muon(keras.optimizers.Adam):
    """Moves each hidden kernel along its orthogonalised momentum, and the rest as Adam does."""

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._is_hidden_kernel = [_is_hidden_kernel(variable) for variable in variables]

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index = self._get_variable_index(variable)
        if not self._is_hidden_kernel[index]:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = gradient + MOMENTUM * self._momentums[index]
        self.assign(self._momentums[index], momentum)
        matrix = tf.reshape(gradient + MOMENTUM * momentum, [-1, variable.shape[-1]])
        size = learning_rate * UPDATE_SIZE * math.sqrt(max(matrix.shape))
        self.assign_sub(variable, size * tf.reshape(orthogonalized(matrix), variable.shape))


def _is_hidden_kernel(variable: keras.Variable) -> bool:
    *inputs, outputs = variable.shape
    is_last = variable.path.split("/")[0] in LAST_LAYERS
    return not is_last and min(math.prod(inputs), outputs) in SIDES
