"""The gradients of the compiled ops. Each returns one entry for each input of its op."""

import tensorflow as tf

from tfpoint.ops.native.library import OPS

Gradients = list[tf.Tensor | None]

tf.no_gradient("TfpointFarthestPointSample")
tf.no_gradient("TfpointHashOrder")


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


@tf.RegisterGradient("TfpointInverseDistanceWeights")
def _inverse_distance_weights(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    weights = op.outputs[0]
    # A slot without weight may name padding, whose value need not be finite.
    weighted = tf.math.multiply_no_nan(grad, weights)
    pull = weights * tf.reduce_sum(weighted, -1, keepdims=True) - weighted
    return [tf.math.divide_no_nan(pull, op.inputs[0]), None]


@tf.RegisterGradient("TfpointTopKPool")
def _top_k_pool(op: tf.Operation, grad: tf.Tensor, _indices: None) -> Gradients:
    features, *lengths = op.inputs
    features_grad = OPS.tfpoint_top_k_pool_grad(tf.shape(features)[1], op.outputs[1], grad)
    return [features_grad, *[None] * len(lengths)]


@tf.RegisterGradient("TfpointDense")
def _dense(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    return list(OPS.tfpoint_dense_grad(*op.inputs, grad))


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
    table, centers, *of_weights = OPS.tfpoint_octant_dense_grad(
        *op.inputs, grad, op.get_attr("rounded")
    )
    return [table, centers, None, *of_weights]


@tf.RegisterGradient("TfpointEdgeMoments")
def _edge_moments(op: tf.Operation, *grads: tf.Tensor) -> Gradients:
    return [*OPS.tfpoint_edge_moments_grad(*op.inputs, op.outputs[0], *grads), None]


def _covariance_upstream(
    indices: tf.Tensor, mean: tf.Tensor, mean_grad: tf.Tensor, covariance_grad: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The linear map from an edge's row to the gradient that reaches it through its statistics."""
    per_row = 1 / tf.cast(tf.maximum(tf.size(indices, tf.int64), 1), mean.dtype)
    square = tf.reshape(covariance_grad, [tf.size(mean), -1])
    matrix = (square + tf.transpose(square)) * per_row
    bias = mean_grad * per_row - tf.reshape(tf.reshape(mean, [1, -1]) @ matrix, tf.shape(mean))
    return tf.reshape(matrix, tf.shape(covariance_grad)), bias


@tf.RegisterGradient("TfpointPowerCovariance")
def _power_covariance(op: tf.Operation, *grads: tf.Tensor) -> Gradients:
    upstream = _covariance_upstream(op.inputs[2], op.outputs[0], *grads)
    return [*OPS.tfpoint_power_covariance_grad(*op.inputs, *upstream), None]


@tf.RegisterGradient("TfpointModulatedDense")
def _modulated_dense(op: tf.Operation, grad: tf.Tensor) -> Gradients:
    table, centers, *others = OPS.tfpoint_modulated_dense_grad(
        *op.inputs, grad, op.get_attr("rounded")
    )
    return [table, centers, None, *others]


@tf.RegisterGradient("TfpointDenseMax")
def _dense_max(op: tf.Operation, grad: tf.Tensor, _winners: None, *others: tf.Tensor) -> Gradients:
    _, winners, mean, _ = op.outputs
    upstream = _covariance_upstream(op.inputs[2], mean, *others)
    table, centers, *weights = OPS.tfpoint_dense_max_grad(*op.inputs, grad, winners, *upstream)
    return [table, centers, None, *weights]
