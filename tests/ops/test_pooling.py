import numpy as np
import pytest
import reference
import tensorflow as tf
from numpy.testing import assert_array_equal
from support import check_gradients

from tfpoint.ops import top_k_pool


@pytest.mark.parametrize(
    ("size", "channels", "k"), [(1, 1, 1), (6, 5, 6), (90, 150, 4), (40, 16, 1)]
)
def test_matches_reference(kernels, random, size, channels, k):
    features = random.normal(size=(3, size, channels)).astype(np.float32)
    check_gradients(
        lambda x: top_k_pool(x, k), lambda x: reference.top_k_pool(x, k), [features], random
    )
    features[1], features[2, ::2] = features[1].round(), -np.inf
    assert_array_equal(top_k_pool(features, k), reference.top_k_pool(features, k), strict=True)


@pytest.mark.parametrize("k", [3, 12])
def test_short_clouds_repeat_their_smallest(kernels, random, k):
    features, lengths = random.normal(size=(4, 9, 20)).astype(np.float32), [9, 2, 1, 0]
    assert_array_equal(
        top_k_pool(features, k, lengths=lengths), reference.top_k_pool(features, k, lengths)
    )
    check_gradients(
        lambda x: top_k_pool(x, k, lengths=lengths),
        lambda x: reference.top_k_pool(x, k, lengths),
        [features],
        random,
    )


def test_gradient_of_a_tie_goes_to_the_lowest_index(kernels):
    features = tf.constant([[[1.0], [5], [1], [5], [1]]])
    with tf.GradientTape() as tape:
        tape.watch(features)
        total = top_k_pool(features, 3) * [[1], [2], [3]]
    assert_array_equal(tape.gradient(total, features)[0, :, 0], [3, 1, 0, 2, 0])


def test_nan_is_not_hidden(kernels):
    assert_array_equal(top_k_pool(np.float32([[[1], [3], [-np.nan], [2]]]), 2), [[[np.nan], [3]]])


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64])
def test_keeps_the_dtype(backend, dtype):
    pooled = top_k_pool(tf.constant([[[1], [3], [2]]], dtype), 2)
    assert pooled.dtype == dtype
    assert_array_equal(tf.cast(pooled, tf.float32), [[[3], [2]]])
