"""The gradients of the compiled ops. Each returns one entry for each input of its op."""

import tensorflow as tf

from tfpoint.ops.native.library import OPS

Gradients = list[tf.Tensor | None]

tf.no_gradient("TfpointFarthestPointSample")


def _distance_gradients(
    op: tf.Operation, xyz: tf.Tensor, queries: tf.Tensor, grad: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients of a search's squared distances. `queries` broadcasts against its hits."""
    indices, _, squared_distances = op.outputs
    offsets = OPS.tfpoint_group(xyz, indices) - queries
    # Rows with no hit have distance 0, and may point at padding.
    pull = tf.where(
        squared_distances[..., None] > 0, 2 * tf.convert_to_tensor(grad)[..., None] * offsets, 0.0
    )
    return OPS.tfpoint_group_grad(xyz, indices, pull), -tf.reduce_sum(pull, axis=-2)


@tf.RegisterGradient("TfpointKnn")
@tf.RegisterGradient("TfpointBallQuery")
def _query(op: tf.Operation, _indices: None, _counts: None, grad: tf.Tensor) -> Gradients:
    grads: Gradients = [None] * len(op.inputs)
    at = 1 + op.get_attr("has_lengths")
    grads[0], grads[at] = _distance_gradients(op, op.inputs[0], op.inputs[at][:, :, None], grad)
    return grads


@tf.RegisterGradient("TfpointOctantSearch")
def _octant_search(op: tf.Operation, _indices: None, _counts: None, grad: tf.Tensor) -> Gradients:
    xyz, *lengths = op.inputs
    as_neighbor, as_center = _distance_gradients(op, xyz, xyz[:, :, None, None], grad)
    return [as_neighbor + tf.reduce_sum(as_center, axis=2), *[None] * len(lengths)]


@tf.RegisterGradient("TfpointGroup")
def _group(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    return [OPS.tfpoint_group_grad(*op.inputs, grad), None]


@tf.RegisterGradient("TfpointGroupGrad")
def _group_grad(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    return [None, None, OPS.tfpoint_group(grad, op.inputs[1])]


@tf.RegisterGradient("TfpointGatherSum")
def _gather_sum(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    table, indices, *weights = op.inputs
    grad = tf.convert_to_tensor(grad)
    grads = [OPS.tfpoint_gather_sum_grad(table, indices, weights, grad), None]
    if weights:  # A weighted sum has one plane.
        rows = OPS.tfpoint_group(table[:, :, 0], indices)
        grads.append(tf.reduce_sum(rows * grad[..., None, :], axis=-1))
    return grads


@tf.RegisterGradient("TfpointTopKPool")
def _top_k_pool(op: tf.Operation, grad: tf.Tensor, _indices: None) -> Gradients:
    features, *lengths = op.inputs
    features_grad = OPS.tfpoint_top_k_pool_grad(tf.shape(features)[1], op.outputs[1], grad)
    return [features_grad, *[None] * len(lengths)]


@tf.RegisterGradient("TfpointMoments")
def _moments(op: tf.Operation, *grads: tf.Tensor) -> Gradients:
    direct, *of_moments = grads
    return [OPS.tfpoint_moments_grad(op.inputs[0], direct, op.outputs[1], *of_moments)]


@tf.RegisterGradient("TfpointScaleShiftRelu")
def _scale_shift_relu(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    x, scale, shift, *addend = op.inputs
    return [*OPS.tfpoint_scale_shift_relu_grad(x, scale, shift, grad), *[grad] * len(addend)]


@tf.RegisterGradient("TfpointOctantMoments")
def _octant_moments(op: tf.Operation, *grads: tf.Tensor) -> Gradients:
    table, centers, *of_moments = grads
    return [
        *OPS.tfpoint_octant_moments_grad(*op.inputs, table, centers, op.outputs[2], *of_moments),
        None,
    ]


@tf.RegisterGradient("TfpointOctantDense")
def _octant_dense(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    table, centers, *of_weights = OPS.tfpoint_octant_dense_grad(*op.inputs, grad)
    return [table, centers, None, *of_weights]
