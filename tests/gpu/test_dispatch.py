"""What tfpoint does on seeing a GPU, checked with or without one."""

import re
import subprocess
import warnings

import numpy as np
import pytest
import tensorflow as tf
from clouds import sphere
from small_models import small_model
from tensorflow.python.framework import kernels, op_def_registry
from tfpoint_custom_ops import nvcc

import tfpoint
from tfpoint import ops
from tfpoint.ops import placement
from tfpoint.ops.native import gpu, library

needs_nvcc = pytest.mark.skipif(nvcc.find() is None, reason="nvcc is not installed")


@pytest.fixture
def pretend_gpu(monkeypatch):
    """Ops are chosen as for a GPU, and then run wherever they can."""
    monkeypatch.setattr(placement, "on_gpu", lambda: True)
    gpu.kernels_launch.cache_clear()
    yield
    gpu.kernels_launch.cache_clear()


@needs_nvcc
def test_library_has_kernels_for_each_generation_and_a_runtime_of_its_own():
    assert library.has_cuda()
    assert not re.search(
        r"\b_*cuda[A-Z]", subprocess.check_output(["nm", "-D", library.PATH], text=True)
    )
    flags = " ".join(nvcc.command(nvcc.find()))
    assert all(
        code in flags for code in ("code=sm_75", "code=sm_80", "code=sm_90", "code=compute_")
    )


def gradient_step(model, points):
    with tf.GradientTape() as tape:
        loss = tf.square(model(points, training=True)[:, 0])
    return loss, tape.gradient(loss, model.trainable_weights)


@needs_nvcc
@pytest.mark.parametrize("family", ["OECNN", "PSNet"])
def test_the_ops_chosen_for_a_gpu_give_the_cpus_answer(random, request, family):
    model = small_model(family, "Classifier", dropout=0.0)
    points = sphere(random, 8, 40) * random.uniform(0.2, 1, (8, 1, 3))
    with tf.device("CPU"):
        expected = gradient_step(model, points)
        request.getfixturevalue("pretend_gpu")
        assert ops.current_backend() == "native"
        for ours, theirs in zip(
            *map(tf.nest.flatten, (gradient_step(model, points), expected)), strict=True
        ):
            # Rounding tips a few ReLUs and maxima the other way.
            assert np.linalg.norm(ours - theirs) <= 0.03 * np.linalg.norm(theirs) + 1e-5


def ports_on_host(operation):
    """The op's inputs and outputs that TensorFlow's registry keeps in host memory on a GPU."""

    def fits(kernel):
        return all(
            operation.node_def.attr[rule.name].type in rule.allowed_values.list.type
            for rule in kernel.constraint
        )

    registered = kernels.get_registered_kernels_for_op(operation.type).kernel
    ranked = [
        k
        for device in ("GPU", "DEFAULT")
        for k in registered
        if k.device_type == device and not k.label and fits(k)
    ]
    definition = op_def_registry.get(operation.type)
    for ports, tensors in (
        (definition.input_arg, operation.inputs),
        (definition.output_arg, operation.outputs),
    ):
        names = [
            p.name
            for p in ports
            for _ in range(operation.get_attr(p.number_attr) if p.number_attr else 1)
        ]
        for name, tensor in zip(names, tensors, strict=False):
            if not ranked or name in ranked[0].host_memory_arg:
                yield tensor


def all_layers_step(points):
    layers = tfpoint.layers
    centers = layers.Grouping()(points, layers.FarthestPointSampling(60)(points))
    near = layers.Grouping()(points, layers.NearestNeighbors(3)(points).indices)
    ball = layers.Grouping()(points, layers.BallQuery(0.5, 3)(points, centers).indices)
    fine = layers.Interpolation()(tf.reduce_max(ball, 2), centers, points)
    return tf.reduce_sum(fine + near[:, :, 1])


@needs_nvcc
@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow lists no GPU kernels")
@pytest.mark.parametrize(
    ("family", "precision"),
    [("OECNN", "float32"), ("PSNet", "mixed_float16"), ("PointNet2", "mixed_bfloat16")],
)
def test_no_per_point_tensor_would_bounce_to_the_host(pretend_gpu, policy, family, precision):
    policy(precision)
    model = small_model(family, "Segmenter")

    @tf.function(autograph=False)
    def step(points):
        return gradient_step(model, points), tf.gradients(all_layers_step(points), points)

    graph = step.get_concrete_function(tf.TensorSpec([2, 100, 3])).graph
    needed, waiting = set(), [output.op for output in graph.outputs]
    while waiting:
        if (operation := waiting.pop()) not in needed:
            needed.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
    assert {"TfpointGatherSumGrad", "TfpointTopKPoolGrad", "TfpointKnn"} <= {
        op.type for op in needed
    }
    bounces = {
        (operation.type, tensor.name)
        for operation in needed
        for tensor in ports_on_host(operation)
        if operation.type != "Placeholder"
        and tensor.shape.rank
        and {60, 100} & set(tensor.shape.as_list()[1:])
    }
    assert not bounces, "\n".join(map(str, sorted(bounces)))


def old_driver(_):
    raise tf.errors.InternalError(None, None, "CUDA driver version is insufficient")


@pytest.mark.parametrize(
    ("built", "remedy"),
    [(False, "Install the CUDA toolkit"), (True, "insufficient.*Update the NVIDIA driver")],
)
def test_without_kernels_the_portable_backend_runs_with_one_warning(
    pretend_gpu, monkeypatch, built, remedy
):
    monkeypatch.setattr(library, "has_cuda", lambda: built)
    monkeypatch.setattr(gpu, "_launch_on", old_driver)
    monkeypatch.setattr(
        tf.config, "list_logical_devices", lambda _: [tf.config.LogicalDevice("GPU:0", "GPU")]
    )
    with pytest.warns(RuntimeWarning, match=remedy) as caught:
        found = [ops.knn([[[0, 0, 0], [1, 0, 0]]], k=1).indices.numpy().tolist() for _ in range(2)]
    assert (found, len(caught), ops.current_backend()) == ([[[[0], [1]]]] * 2, 1, "portable")


def test_the_trial_launch_works_inside_a_trace():
    calls = []
    tf.function(lambda: calls.append(gpu._launch_on("CPU:0")), autograph=False)()
    with tf.Graph().as_default():
        calls.append(gpu._launch_on("CPU:0"))
    assert calls == [None, None]


def test_a_function_traced_in_a_cpu_scope_is_not_on_the_gpu(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["a GPU"])

    def trace(device):
        with tf.device(device):
            return placement.on_gpu()

    with tf.device("CPU:0"):
        traced = tf.function(lambda: [placement.on_gpu(), trace("GPU:0")], autograph=False)
        assert [tf.get_static_value(x) for x in traced()] == [False, True]


@pytest.mark.parametrize(
    ("vendor", "visible", "expected"), [("0x10de", "0", 1), ("0x10de", "", 0), ("0x8086", "0", 0)]
)
def test_an_unusable_card_gets_a_line(monkeypatch, tmp_path, vendor, visible, expected):
    (tmp_path / "card").mkdir()
    (tmp_path / "card" / "vendor").write_text(f"{vendor}\n")
    (tmp_path / "card" / "class").write_text("0x030200\n")
    monkeypatch.setattr(gpu, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(gpu, "WSL_DRIVER", tmp_path / "absent")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    gpu.warn_of_unused_card.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ops.current_backend(), ops.current_backend()
    assert ["NVIDIA card" in str(warning.message) for warning in caught] == [True] * expected
