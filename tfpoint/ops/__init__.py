"""Geometry ops on batches of point clouds.

Clouds are `[B, N, 3]`. `lengths [B]` gives the real points of each cloud in a padded batch, and a
point with a NaN or infinite coordinate is padding too. Ties go to the lowest index.
"""

from tfpoint.ops.backends import backend, current_backend
from tfpoint.ops.grouping import group, interpolate
from tfpoint.ops.neighbors import Neighbors, ball_query, knn, octant_search
from tfpoint.ops.pooling import top_k_pool
from tfpoint.ops.sampling import farthest_point_sample

__all__ = [
    "Neighbors",
    "backend",
    "ball_query",
    "current_backend",
    "farthest_point_sample",
    "group",
    "interpolate",
    "knn",
    "octant_search",
    "top_k_pool",
]
