"""What a file holds."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points in file order. A channel that the file lacks is None.

    Attributes:
        xyz: float64 `[N, 3]`, NaN rows included. Of a mesh, its vertices.
        normals: float32 `[N, 3]`.
        colors: float32 `[N, 3]`, from 0 to 1.
        intensity: float32 `[N]`, as stored.
        labels: `[N]`, int64 or str.
        faces: int64 `[F, 3]`, rows of `xyz`.
    """

    xyz: np.ndarray
    normals: np.ndarray | None = None
    colors: np.ndarray | None = None
    intensity: np.ndarray | None = None
    labels: np.ndarray | None = None
    faces: np.ndarray | None = None

    def surface(self, count: int) -> Cloud:
        """`count` points spread over a mesh by area; the cloud itself if it has no area.

        The points are the same on every call, whatever the order of the faces. Each has its face's
        normal, its corners' blended color and intensity, and the label of its heaviest corner.
        """
        if self.faces is None:
            return self
        first, second, third = (self.xyz[corner] for corner in self.faces.T)
        with np.errstate(all="ignore"):  # A face with a missing or huge corner gets no area.
            normals = np.cross(second - first, third - first)
            areas = np.nan_to_num(np.linalg.norm(normals, axis=1), posinf=0)
            # The normal orders the two sides of a double-sided face.
            order = np.lexsort([*normals.T, *(first + second + third).T])
        order = order[areas[order] > 0]
        if not len(order):
            return self

        random = np.random.default_rng(0)
        ends = np.cumsum(areas[order])
        # One point in each equal share of the area covers it more evenly than free draws.
        shares = (random.permutation(count) + random.random(count)) / count
        chosen = order[np.searchsorted(ends, shares * ends[-1])]
        corners, weights = self.faces[chosen], random.dirichlet(np.ones(3), count)

        def blend(values: np.ndarray) -> np.ndarray:
            return np.einsum("pc,pc...->p...", weights, values[corners]).astype(values.dtype)

        heaviest = corners[np.arange(count), weights.argmax(axis=1)]
        return Cloud(
            xyz=blend(self.xyz),
            normals=(normals[chosen] / areas[chosen, None]).astype(np.float32),
            colors=None if self.colors is None else blend(self.colors),
            intensity=None if self.intensity is None else blend(self.intensity),
            labels=None if self.labels is None else self.labels[heaviest],
        )
