"""Small clouds for tests. They need only NumPy."""

import numpy as np


def line(*xs, dtype=np.float32):
    """One cloud, with its points along the X axis."""
    return np.array([[[x, 0, 0] for x in xs]], dtype)


def lattice(side, spacing=0.1):
    steps = np.arange(side, dtype=np.float32) * np.float32(spacing)
    return np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), -1).reshape(1, -1, 3)


def sphere(random, batch, size):
    points = random.normal(size=(batch, size, 3))
    return (points / np.linalg.norm(points, axis=-1, keepdims=True)).astype(np.float32)


def awkward_clouds(random, size):
    """A batch with ties, duplicates, non-finite points and uneven lengths, and those lengths."""
    xyz = random.uniform(-0.5, 0.5, (6, size, 3)).astype(np.float32)
    xyz[1] = np.round(xyz[1] * 10) * np.float32(0.1)
    xyz[2] = xyz[2, random.integers(0, max(size // 8, 1), size)]
    xyz[3, random.random(size) < 0.2, random.integers(3)] = np.nan
    xyz[3, random.random(size) < 0.1] = np.inf
    return xyz, np.array([size, size, size, size, random.integers(1, size + 1), 0], np.int32)
