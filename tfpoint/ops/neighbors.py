"""Neighbour searches."""

import math
from typing import NamedTuple

import tensorflow as tf

from tfpoint.ops import arguments, backends, coordinates
from tfpoint.ops.arguments import TensorLike

OCTANTS = 8
SELECTIONS = ("first", "nearest")


class Neighbors(NamedTuple):
    """The result of a search. Every index is in range, so it can go straight to `group`.

    Attributes:
        indices: int32 `[..., k]`, rows of the searched cloud.
        counts: int32 `[...]`, how many of the k are real hits. Those come first.
        squared_distances: float32 `[..., k]`, differentiable; 0 where there is no hit at all.
    """

    indices: tf.Tensor
    counts: tf.Tensor
    squared_distances: tf.Tensor


def knn(
    xyz: TensorLike,
    queries: TensorLike | None = None,
    *,
    k: int,
    lengths: TensorLike | None = None,
    query_lengths: TensorLike | None = None,
) -> Neighbors:
    """Finds the k points of `xyz [B, N, 3]` nearest to each of `queries [B, Q, 3]`.

    Without `queries`, each point of `xyz` is one.

    Returns:
        `Neighbors` `[B, Q, k]`, nearest first. With fewer than k points, the nearest fills the
        rest. A query that is padding has count 0 and index 0.
    """
    k = arguments.positive_int("k", k)
    clouds = _clouds(xyz, queries, lengths, query_lengths, k)
    return Neighbors(*backends.implementation().knn(*clouds, k))


def ball_query(
    xyz: TensorLike,
    queries: TensorLike | None = None,
    *,
    radius: float,
    k: int,
    lengths: TensorLike | None = None,
    query_lengths: TensorLike | None = None,
) -> Neighbors:
    """Finds points of `xyz [B, N, 3]` strictly within `radius` of each of `queries [B, Q, 3]`.

    Without `queries`, each point of `xyz` is one.

    Returns:
        `Neighbors` `[B, Q, k]`: the first k in index order, and the first hit fills the rest. An
        empty ball has count 0 and index 0, so mask by `counts` if balls can be empty.
    """
    radius, k = arguments.positive_float("radius", radius), arguments.positive_int("k", k)
    clouds = _clouds(xyz, queries, lengths, query_lengths, k)
    return Neighbors(*backends.implementation().ball_query(*clouds, radius, k))


def octant_search(
    xyz: TensorLike,
    *,
    radius: float,
    per_octant: int,
    select: str = "first",
    lengths: TensorLike | None = None,
) -> Neighbors:
    """Finds up to `per_octant` points in each eighth of the ball around each point of `xyz`.

    A hit has 0 < d² < r². Its octant is 4[dx>0] + 2[dy>0] + [dz>0], with d = neighbour − centre.

    Returns:
        `Neighbors` `[B, N, 8, per_octant]`, in index order (`select="first"`) or nearest first
        (`"nearest"`). The centre fills the rest.
    """
    radius = arguments.positive_float("radius", radius)
    per_octant = arguments.positive_int("per_octant", per_octant)
    nearest = arguments.one_of("select", select, SELECTIONS) == "nearest"
    xyz, lengths, _, _ = _clouds(xyz, None, lengths, None, OCTANTS * per_octant)
    return Neighbors(
        *backends.implementation().octant_search(xyz, lengths, radius, per_octant, nearest)
    )


def _clouds(
    xyz: TensorLike,
    queries: TensorLike | None,
    lengths: TensorLike | None,
    query_lengths: TensorLike | None,
    slots: int,
) -> tuple[tf.Tensor, tf.Tensor | None, tf.Tensor, tf.Tensor | None]:
    xyz = arguments.coordinates("xyz", xyz)
    lengths = arguments.lengths("lengths", lengths, xyz)
    if queries is None:
        [xyz] = [queries] = coordinates.to_float32(xyz, lengths)
        query_lengths = arguments.lengths("query_lengths", query_lengths, xyz)
        if lengths is not None:
            query_lengths = lengths if query_lengths is None else tf.minimum(lengths, query_lengths)
    else:
        queries = arguments.coordinates("queries", queries, may_be_empty=True)
        arguments.same_leading("queries", queries, "xyz", xyz, 1)
        query_lengths = arguments.lengths("query_lengths", query_lengths, queries)
        xyz, queries = coordinates.to_float32(xyz, lengths, queries)
    results = slots * math.prod(size or 1 for size in queries.shape[:2])
    if results > arguments.LARGEST_SIZE:
        raise ValueError(
            f"A search returns at most {arguments.LARGEST_SIZE} neighbours in all; this one asks "
            f"for {results}. Search fewer points or neighbours at a time."
        )
    return xyz, lengths, queries, query_lengths
