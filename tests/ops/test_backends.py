import numpy as np
import pytest
import reference
import tensorflow as tf
from clouds import lattice
from numpy.testing import assert_allclose, assert_array_equal
from support import op_types

from tfpoint import ops


def every_op(module, xyz, lengths):
    near = module.knn(xyz, k=7, lengths=lengths)
    exact = [
        module.farthest_point_sample(xyz, 30, lengths=lengths),
        *near,
        *module.ball_query(xyz, radius=0.2, k=9, lengths=lengths),
        *module.octant_search(xyz, radius=0.3, per_octant=2, select="nearest", lengths=lengths),
        module.group(xyz, near[0]),
        module.top_k_pool(xyz, 3),
    ]
    return exact, module.interpolate(xyz, xyz, xyz[:, :9] + 0.25, lengths=lengths)


def check(function):
    """A lattice spaced 0.1 apart is full of ties that the last bit of a distance decides."""
    for side in (4, 5):
        xyz, lengths = lattice(side).repeat(2, axis=0), np.int32([side**3, 50])
        (exact, rounded), (expected, about) = (
            function(xyz, lengths),
            every_op(reference, xyz, lengths),
        )
        for ours, theirs in zip(exact, expected, strict=True):
            assert_array_equal(ours, theirs, strict=True)
        assert_allclose(rounded, about, atol=1e-6)


def run_all(xyz, lengths):
    return every_op(ops, xyz, lengths)


UNKNOWN = [tf.TensorSpec([None, None, 3]), tf.TensorSpec([None], tf.int32)]


def test_graph_with_unknown_sizes(backend):
    check(tf.function(run_all, input_signature=UNKNOWN))


def test_graph_with_unknown_rank(backend):
    check(
        tf.function(run_all, input_signature=[tf.TensorSpec(None), tf.TensorSpec(None, tf.int32)])
    )


def test_xla_falls_back_and_agrees_to_the_bit():
    check(tf.function(run_all, input_signature=UNKNOWN, jit_compile=True))


def test_static_shapes_are_kept(backend):
    specs = [tf.TensorSpec([None, 50, 3]), UNKNOWN[1]]
    exact, rounded = tf.function(run_all).get_concrete_function(*specs).structured_outputs
    assert [tensor.shape[1:] for tensor in [*exact, rounded]] == [
        [30], [50, 7], [50], [50, 7], [50, 9], [50], [50, 9],
        [50, 8, 2], [50, 8], [50, 8, 2], [50, 7, 3], [3, 3], [9, 3],
    ]  # fmt: skip


def test_each_backend_traces_its_own_ops(backend):
    custom = {name for name in op_types(run_all, *UNKNOWN) if name.startswith("Tfpoint")}
    assert len(custom) == (8 if backend == "native" else 0)


def test_selection_nests_and_survives_errors():
    assert ops.current_backend() == "native"
    with (
        pytest.raises(ValueError, match="'native' or 'portable'; received 'cuda'"),
        ops.backend("portable"),
    ):
        assert ops.current_backend() == "portable"
        ops.backend("cuda").__enter__()
    assert ops.current_backend() == "native"
