"""Checks and files that several test files use."""

import subprocess
import sys

import h5py
import numpy as np
import tensorflow as tf
from clouds import sphere


def assert_same_neighbors(found, expected):
    for name, ours, theirs in zip(found._fields, found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)


def check_gradients(function, naive, inputs, random, tolerance=2e-3):
    """Holds TensorFlow's gradients to finite differences of the float64 reference."""
    tensors = [tf.constant(array) for array in inputs]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        output = function(*tensors)
    upstream = random.normal(size=output.shape)
    gradients = tape.gradient(output, tensors, tf.constant(upstream, output.dtype))
    assert all(gradient is not None for gradient in gradients)
    check_against_differences(gradients, naive, inputs, upstream, random, tolerance)


def check_against_differences(gradients, naive, inputs, upstream, random, tolerance=2e-3):
    """Compares along a random direction for each input that has a gradient."""
    step = 1e-8
    for position, gradient in enumerate(gradients):
        if gradient is None:
            continue
        direction = random.normal(size=gradient.shape)
        losses = []
        for sign in (1, -1):
            moved = [np.asarray(array, np.float64) for array in inputs]
            moved[position] = moved[position] + sign * step * direction
            losses.append(np.sum(naive(*moved) * upstream))
        gradient = np.asarray(tf.convert_to_tensor(gradient), np.float64)
        error = abs(np.sum(gradient * direction) - (losses[0] - losses[1]) / (2 * step))
        assert error < tolerance * np.linalg.norm(gradient) + 1e-4, f"input {position}"


def op_types(function, *inputs):
    """The ops that a fresh trace holds."""
    graph = (
        tf.function(function, autograph=False).get_concrete_function(*inputs).graph.as_graph_def()
    )
    nodes = [*graph.node, *(node for part in graph.library.function for node in part.node_def)]
    return {node.op for node in nodes}


def run_python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def write_modelnet(folder, classes=("flat", "round"), train=(8, 4), test=(10,), points=32):
    """A small data set in the layout of ModelNet40's HDF5 release."""
    random = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    (folder / "shape_names.txt").write_text("".join(f"{name}\n" for name in classes), "utf-8")
    for split, counts in (("train", train), ("test", test)):
        names = [f"ply_data_{split}{number}.h5" for number in range(len(counts))]
        listing = "".join(f"data/modelnet40_ply_hdf5_2048/{name}\n" for name in names)
        (folder / f"{split}_files.txt").write_text(listing)
        for name, count in zip(names, counts, strict=True):
            labels = np.arange(count, dtype=np.uint8)[:, None] % len(classes)
            clouds = sphere(random, count, points)
            clouds[..., 1] *= labels / (len(classes) - 1)
            with h5py.File(folder / name, "w") as file:
                file["data"], file["label"] = clouds, labels
    return folder


def write_parts(folder, first_parts=(0, 12, 36)):
    """ShapeNet Part's HDF5 layout, with an airplane, a chair and a mug in each split."""
    folder.mkdir()
    for split in ("train", "val", "test"):
        with h5py.File(folder / f"ply_data_{split}0.h5", "w") as file:
            file["data"] = np.random.default_rng(0).normal(size=(3, 40, 3)).astype(np.float32)
            file["label"] = np.uint8([[0], [4], [11]])
            file["pid"] = np.uint8(np.add.outer(first_parts, np.arange(40) % 2))
    return folder


def assert_one_line(result, cause):
    status, out, message = result
    assert status != 0
    assert (out, message.count("\n")) == ("", 1)
    assert cause in message
