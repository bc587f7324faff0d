import re

import numpy as np
import pytest
import tensorflow as tf

from tfpoint import ops
from tfpoint.ops.native.library import OPS

XYZ = np.zeros((2, 5, 3), np.float32)

MISTAKES = [
    (
        lambda: ops.knn(XYZ[0], k=1),
        "xyz must have shape [B, N, 3]; received [5, 3]. For a single cloud, pass xyz[None].",
    ),
    (
        lambda: ops.knn(np.zeros((2, 3, 100)), k=1),
        "xyz must have shape [B, N, 3]; received [2, 3, 100]. Channels go last",
    ),
    (lambda: ops.farthest_point_sample(XYZ[:, :0], 1), "xyz must have at least one point"),
    (lambda: ops.knn(XYZ > 0, k=1), "xyz must be float32 or float64; received bool"),
    (lambda: ops.knn([[[0, 0, 0], [0]]], k=1), "xyz must be a tensor or an array of numbers"),
    (lambda: ops.knn(tf.cast(XYZ, tf.bfloat16), k=1), "xyz arrived as bfloat16"),
    (lambda: ops.knn(XYZ, XYZ[:1], k=1), "queries must have as many clouds as xyz"),
    (lambda: ops.knn(XYZ, k=0), "k must be a positive integer below 2**31; received 0"),
    (lambda: ops.knn(XYZ, k=1.5), "k must be a positive integer; received 1.5"),
    (
        lambda: ops.ball_query(XYZ, radius=np.nan, k=1),
        "radius must be a positive, finite number; received nan",
    ),
    (
        lambda: ops.ball_query(XYZ, radius=10**400, k=1),
        "radius must be a positive, finite number; received 1000",
    ),
    (
        lambda: ops.octant_search(XYZ, radius=-1, per_octant=1),
        "radius must be a positive, finite number; received -1",
    ),
    (
        lambda: ops.octant_search(XYZ, radius=1, per_octant=1, select="any"),
        "select must be one of ('first', 'nearest'); received 'any'",
    ),
    (
        lambda: ops.knn(XYZ, k=1, lengths=[1, 6]),
        "lengths must be from 0 to the number of points; received 6",
    ),
    (
        lambda: ops.knn(XYZ, XYZ, k=1, query_lengths=[-1, 1]),
        "query_lengths must be from 0 to the number of points; received -1",
    ),
    (lambda: ops.knn(XYZ, k=1, lengths=3), "lengths must have shape [B]; received []"),
    (lambda: ops.knn(XYZ, k=1, lengths=[1.0, 2.0]), "lengths must hold integers; received float64"),
    (
        lambda: ops.farthest_point_sample(XYZ, 1, start=5),
        "start must be from 0 to the last point's index; received 5",
    ),
    (
        lambda: ops.farthest_point_sample(XYZ, -1),
        "num_samples must be a positive integer below 2**31; received -1",
    ),
    (lambda: ops.farthest_point_sample(2, XYZ), "xyz must have shape [B, N, 3]; received []"),
    (lambda: ops.group(XYZ, XYZ), "indices must hold integers; received float32"),
    (lambda: ops.group(XYZ, [[0]]), "indices must have as many clouds as values"),
    (
        lambda: ops.interpolate(XYZ[:, :4], XYZ, XYZ),
        "values must have as many clouds and points as xyz",
    ),
    (lambda: ops.top_k_pool(XYZ, 6), "features must have at least k=6 points; received 5"),
    (lambda: ops.knn(np.zeros((1, 70_000, 3)), k=40_000), "at most 2147483647 neighbours in all"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_error_names_the_cause(backend, mistake, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        mistake()


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([9, 1], "lengths must be from 0"), ([1, 1, 1], "lengths must have|Incompatible shapes")],
)
def test_graphs_check_at_run_time(cpu_backend, lengths, message):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 3]), tf.TensorSpec([None], tf.int32)])
    def search(xyz, lengths):
        return ops.knn(xyz, k=1, lengths=lengths)

    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        search(XYZ, lengths)


INDICES = np.zeros((2, 5, 8, 1), np.int32)

# A SavedModel reaches the kernels without passing through Python.
RAW_MISTAKES = [
    (
        lambda: OPS.tfpoint_knn(XYZ[..., :2], [], XYZ, [], k=1),
        "xyz must have shape [B, N, 3]; received [2, 5, 2]",
    ),
    (
        lambda: OPS.tfpoint_knn(XYZ, [], XYZ[:1], [], k=1),
        "queries must have shape [B=2, Q, 3]; received [1, 5, 3]",
    ),
    (lambda: OPS.tfpoint_knn(XYZ[:, :0], [], XYZ, [], k=1), "N must be from 1 to"),
    (lambda: OPS.tfpoint_knn(XYZ, [], XYZ, [], k=-3), "k must be from 1 to"),
    (lambda: OPS.tfpoint_knn(XYZ, [], XYZ, [], k=2**30), "at most 2147483647 neighbours"),
    (
        lambda: OPS.tfpoint_farthest_point_sample([1, 2], XYZ, [], []),
        "num_samples must have shape []",
    ),
    (
        lambda: OPS.tfpoint_gather_sum(np.zeros((2, 5, 2, 1), "f"), INDICES, []),
        "one plane, or one for each term",
    ),
    (
        lambda: OPS.tfpoint_octant_moments(XYZ[:, :, None], XYZ, INDICES + 5),
        "indices must be from 0 to 4; received 5",
    ),
    (
        lambda: OPS.tfpoint_top_k_pool_grad(3, np.full(XYZ.shape, 7, "i"), XYZ),
        "indices must be from -1 to 2; received 7",
    ),
    (lambda: OPS.tfpoint_group_grad(XYZ, INDICES, XYZ), "result_grad must have shape"),
    (
        lambda: OPS.tfpoint_scale_shift_relu(XYZ, XYZ[0, :, 0], XYZ[0, 0], []),
        "scale must have shape [C=3]; received [5]",
    ),
]


@pytest.mark.parametrize(("mistake", "message"), RAW_MISTAKES)
def test_kernels_check_for_themselves(mistake, message):
    with tf.device("CPU"), pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(message)):
        mistake()


def test_kernels_clamp_lengths():
    lengths = tf.constant([-4, 99])
    assert OPS.tfpoint_knn(XYZ, [lengths], XYZ, [], k=9).counts.numpy()[:, 0].tolist() == [0, 5]
