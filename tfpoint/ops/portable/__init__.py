"""The ops in stock TensorFlow, for XLA and for the stock model server. Arguments come checked."""

from tfpoint.ops.portable.grouping import gather_sum, gathered_terms, group, top_k_pool
from tfpoint.ops.portable.normalization import covariance, moments, scale_shift_relu
from tfpoint.ops.portable.ordering import hash_order
from tfpoint.ops.portable.sampling import farthest_point_sample
from tfpoint.ops.portable.searches import ball_query, knn, octant_search

__all__ = [
    "ball_query",
    "covariance",
    "farthest_point_sample",
    "gather_sum",
    "gathered_terms",
    "group",
    "hash_order",
    "knn",
    "moments",
    "octant_search",
    "scale_shift_relu",
    "top_k_pool",
]
