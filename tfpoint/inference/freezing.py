"""Turns a Keras model into a graph of constants, for an export."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.grappler import tf_optimizer

from tfpoint import answers
from tfpoint.description import Description
from tfpoint.errors import InputError

# Clouds that the stock graph works on at once. More would fill the cache with their neighbours.
PARALLEL_CLOUDS = 4
# The assertions go, since the signature has seen to their conditions. Constant folding then puts
# batch norm into the weights, and works out the shapes.
PASSES = ("debug_stripper", "constfold", "dependency", "pruning")
PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def frozen_scorer(model: keras.Model, description: Description, batched: bool) -> answers.Scorer:
    """A scorer whose trace holds the weights as constants.

    Unless `batched`, it takes the clouds one by one. Stock ops store a row for each neighbour of
    each point, which for one cloud fit in the cache, and for a batch do not.
    """
    weights = [(variable, variable.numpy()) for variable in model.variables]

    def score(inputs: Any) -> tf.Tensor:
        # The ops are chosen for a CPU, whatever this machine has. `fold` unpins them.
        with tf.device("CPU:0"), keras.StatelessScope(weights):
            return answers.scorer_of(model, description)(inputs)

    def score_each(inputs: Any) -> tf.Tensor:
        return tf.map_fn(
            lambda cloud: score(tf.nest.map_structure(lambda x: x[None], cloud))[0],
            inputs,
            fn_output_signature=tf.float32,
            parallel_iterations=PARALLEL_CLOUDS,
        )

    return score if batched else score_each


def owner_of(function: Any) -> tf.Module:
    """Holds the variables that a traced function still reads, those outside Keras' reach."""
    owner = tf.Module()
    owner.weights = list(function.variables)
    if sum(tensor.dtype == tf.resource for tensor in function.captured_inputs) > len(owner.weights):
        raise InputError("The model holds a lookup table or a like resource, which no export can.")
    return owner


def fold(folder: Path, native: bool) -> None:
    """Does once, in a SavedModel's functions, all the work that depends on no request."""
    path = folder / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    [graph] = saved.meta_graphs
    config = tf.compat.v1.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    rewriting.optimizers.extend(PASSES)
    rewriting.min_graph_nodes = -1
    rewriting.disable_tfg_optimizer = True  # It would rename the functions.
    library = tf_optimizer.OptimizeGraph(config, graph).library
    folded = {function.signature.name: function for function in library.function}
    for function in graph.graph_def.library.function:
        if function.signature.name in folded:
            function.CopyFrom(folded[function.signature.name])
            for node in function.node_def:
                node.device = ""
        for node in function.node_def:
            _refuse_unservable(node, native)
    path.write_bytes(saved.SerializeToString())


def _refuse_unservable(node: tf.compat.v1.NodeDef, native: bool) -> None:
    """This process could run each of these, so the rehearsal would miss them."""
    if node.op in PYTHON_OPS:
        raise InputError(f"The model calls Python, in {node.name}; no server can.")
    if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
        raise InputError(f"The model has jit_compile=True in {node.name}; the server has XLA off.")
    if node.op.startswith("Tfpoint") and not native:
        raise InputError(
            f"A tf.function in the model was traced with the compiled op {node.op}, which the "
            "stock server lacks. Remove that decorator, or export with --native."
        )
