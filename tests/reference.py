"""Each op and layer, written as naively as its definition, in NumPy."""

import numpy as np


def real_indices(xyz, lengths, cloud):
    length = xyz.shape[1] if lengths is None else lengths[cloud]
    return np.flatnonzero(np.isfinite(xyz[cloud, :length]).all(-1))


def squared_distances(points, to):
    dx, dy, dz = np.moveaxis(points - to, -1, 0)
    return (dx * dx + dy * dy) + dz * dz


def farthest_point_sample(xyz, num_samples, lengths=None, start=0):
    result = np.zeros((len(xyz), num_samples), np.int32)
    for cloud, first in enumerate(np.broadcast_to(start, len(xyz))):
        real = real_indices(xyz, lengths, cloud)
        if len(real) == 0:
            continue
        points = xyz[cloud, real]
        taken, gaps = [np.argmax(real >= first)], np.full(len(real), np.inf)
        while len(taken) < min(num_samples, len(real)):
            gaps = np.minimum(gaps, squared_distances(points, points[taken[-1]]))
            gaps[taken[-1]] = -1
            taken.append(gaps.argmax())
        result[cloud] = np.resize(real[taken], num_samples)
    return result


def _query(xyz, queries, k, lengths, query_lengths, choose):
    if queries is None:
        queries, query_lengths = xyz, lengths
    shape = queries.shape[:2]
    indices, counts = np.zeros((*shape, k), np.int32), np.zeros(shape, np.int32)
    distances = np.zeros((*shape, k), xyz.dtype)
    for cloud in range(len(xyz)):
        real = real_indices(xyz, lengths, cloud)
        for query in real_indices(queries, query_lengths, cloud):
            squared = squared_distances(xyz[cloud, real], queries[cloud, query])
            hits = list(choose(squared)[:k])
            counts[cloud, query] = len(hits)
            if hits:
                hits += hits[:1] * (k - len(hits))
                indices[cloud, query], distances[cloud, query] = real[hits], squared[hits]
    return indices, counts, distances


def knn(xyz, queries=None, *, k, lengths=None, query_lengths=None):
    return _query(xyz, queries, k, lengths, query_lengths, lambda d: np.argsort(d, kind="stable"))


def ball_query(xyz, queries=None, *, radius, k, lengths=None, query_lengths=None):
    limit = np.float32(radius) ** 2
    return _query(xyz, queries, k, lengths, query_lengths, lambda d: np.flatnonzero(d < limit))


def octant_search(xyz, *, radius, per_octant, select="first", lengths=None):
    shape = (*xyz.shape[:2], 8, per_octant)
    indices = np.broadcast_to(np.arange(shape[1], dtype=np.int32)[:, None, None], shape).copy()
    counts, distances = np.zeros(shape[:3], np.int32), np.zeros(shape, xyz.dtype)
    for cloud in range(len(xyz)):
        real = real_indices(xyz, lengths, cloud)
        for point in real:
            squared = squared_distances(xyz[cloud, real], xyz[cloud, point])
            octants = (xyz[cloud, real] - xyz[cloud, point] > 0) @ [4, 2, 1]
            inside = (squared > 0) & (squared < np.float32(radius) ** 2)
            for octant in range(8):
                hits = np.flatnonzero(inside & (octants == octant))
                if select == "nearest":
                    hits = hits[np.argsort(squared[hits], kind="stable")]
                hits = hits[:per_octant]
                counts[cloud, point, octant] = len(hits)
                indices[cloud, point, octant, : len(hits)] = real[hits]
                distances[cloud, point, octant, : len(hits)] = squared[hits]
    return indices, counts, distances


def group(values, indices):
    return np.stack([cloud[chosen] for cloud, chosen in zip(values, indices, strict=True)])


def interpolate(values, xyz, queries, lengths=None):
    indices, counts, distances = knn(xyz, queries, k=3, lengths=lengths)
    result = np.zeros((*queries.shape[:2], values.shape[-1]))
    for cloud, query in zip(*np.nonzero(counts), strict=True):
        squared = distances[cloud, query, : counts[cloud, query]].astype(float)
        weights = (squared == 0) * 1.0 if squared[0] == 0 else 1 / squared
        near = values[cloud, indices[cloud, query, : len(squared)]]
        result[cloud, query] = weights @ near / weights.sum()
    return result


def top_k_pool(features, k, lengths=None):
    result = np.zeros((len(features), k, features.shape[-1]), features.dtype)
    for cloud, rows in enumerate(features):
        ranked = np.sort(rows if lengths is None else rows[: lengths[cloud]], axis=0)[::-1]
        if len(ranked):
            result[cloud] = ranked[np.minimum(np.arange(k), len(ranked) - 1)]
    return result


def norm_relu(x, weights, training):
    gamma, beta, mean, variance = weights
    if training:
        rows = x.reshape(-1, x.shape[-1])
        mean, variance = rows.mean(0), rows.var(0)
    return np.maximum((x - mean) / np.sqrt(variance + 1e-5) * gamma + beta, 0)


def dense_unit(x, weights, training):
    kernel, *norm = weights
    return norm_relu(x @ kernel, norm, training)


def oeconv(xyz, features, indices, weights, training):
    """Equation 2 of the paper, and the pointwise path. `weights` are in the layer's order."""
    along, across, *rest = weights
    offsets = group(xyz, indices) - xyz[:, :, None, None]
    neighbors = np.concatenate([offsets, group(features, indices)], axis=-1)
    first = norm_relu(np.einsum("bnomc,mce->bnoe", neighbors, along), rest[:4], training)
    second = norm_relu(np.einsum("bnoc,oce->bne", first, across), rest[4:8], training)
    return second + dense_unit(features, rest[8:], training)


def units(x, weights, training):
    for start in range(0, len(weights), 5):
        x = dense_unit(x, weights[start : start + 5], training)
    return x


def pointsift(xyz, features, indices, weights, training):
    offsets = group(xyz, indices) - xyz[:, :, None, None]
    x = np.concatenate([offsets, group(features, indices)], axis=-1)[:, :, :, 0]
    for start in (0, 5, 10):
        kernel, *norm = weights[start : start + 5]
        pairs = np.concatenate([x[:, :, 0::2], x[:, :, 1::2]], axis=-1)
        x = norm_relu(pairs @ kernel.reshape(pairs.shape[-1], -1), norm, training)
    return x[:, :, 0]


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "linear": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "exponential": np.exp,
}


def psconv(
    xyz,
    features,
    indices,
    weights,
    training,
    separable=True,
    projections=10,
    degree=3,
    activation="relu",
):
    """Equations 1 and 2 of the paper, then 7 or 5. `weights` are in the layer's order."""
    own = 2 if separable else 1
    transform, norms = weights[own : -4 * own], weights[-4 * own :]
    p = group(xyz, indices) - xyz[:, :, None]
    if projections and activation == "unit":
        p = dense_unit(p, transform, training)
    elif projections:
        p = ACTIVATIONS[activation](p @ transform[0] + transform[1])
    powers = np.stack([p**m for m in range(1, degree + 1)], axis=-2)
    near = group(features, indices)
    if separable:
        h = norm_relu(np.einsum("bnkml,mli->bnki", powers, weights[0]), norms[:4], training)
        y = np.einsum("bnki,kij->bnj", near * h, weights[1])
    else:
        y = np.einsum("bnki,bnkml,kmlij->bnj", near, powers, weights[0], optimize=True)
    return norm_relu(y, norms[-4:], training)


def pooled_mlp(xyz, features, centers, indices, weights, training):
    """`weights` are all kernels, then all batch norms."""
    depth = len(weights) // 5
    x = np.concatenate([group(xyz, indices) - centers[:, :, None], group(features, indices)], -1)
    for number in range(depth):
        norm = weights[depth + 4 * number :][:4]
        x = norm_relu(x @ weights[number], norm, training)
    return x.max(axis=2)


def global_abstraction(xyz, features, weights, training):
    return units(np.concatenate([xyz, features], axis=-1), weights, training).max(axis=1)


def feature_propagation(values, xyz, queries, skip, weights, training):
    if xyz is None:
        carried = np.repeat(values[:, None], skip.shape[1], axis=1)
    else:
        carried = interpolate(values, xyz, queries)
    return units(np.concatenate([carried, skip], axis=-1), weights, training)
