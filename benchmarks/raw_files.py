"""Saves a benchmark's shapes as a user would have them, for the figures in docs/results.md.

Each file gets a format, units and an origin at random, and its points are sorted.
"""

import argparse
from pathlib import Path

import numpy as np

from tfpoint import data, io
from tfpoint.description import Channels

SUFFIXES = (".npy", ".xyz", ".ply", ".csv", ".las")


def save(
    path: Path, xyz: np.ndarray, parts: np.ndarray | None, random: np.random.Generator
) -> None:
    order = xyz[:, 0].argsort()
    scale = random.choice([1.0, 39.37, 1000.0])
    xyz = scale * (xyz[order].astype(float) + random.uniform(-1000, 1000, 3))
    path = path.with_suffix(random.choice(SUFFIXES if parts is None else SUFFIXES[2:]))
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, xyz, None if parts is None else parts[order].astype(int))


def write(path: Path, xyz: np.ndarray, labels: np.ndarray | None = None) -> None:
    """In the format of its suffix. Those that hold `labels` get zeros without any."""
    if path.suffix == ".npy":
        np.save(path, xyz)
    elif path.suffix == ".xyz":
        np.savetxt(path, xyz, "%.5f")
    elif path.suffix == ".pcd":
        from pypcd4 import PointCloud

        PointCloud.from_xyz_points(xyz).save(path)
    elif path.suffix in (".off", ".obj", ".stl"):
        from trimesh import Trimesh

        faces = np.arange(len(xyz) // 3 * 3).reshape(-1, 3)
        Trimesh(xyz, faces, process=False).export(path)
    else:
        labels = np.zeros(len(xyz), int) if labels is None else labels
        io.write_labels(None, io.Cloud(xyz), labels, np.ones(len(xyz), np.float32), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a benchmark's name or folder")
    parser.add_argument("out", type=Path)
    parser.add_argument("--classes", type=int, nargs="+", help="their numbers; by default all")
    parser.add_argument("--train", type=int, default=0, help="training shapes of each class")
    parser.add_argument("--up-axis", choices=["y", "z"], default="z")
    parser.add_argument("--fewest", type=int, default=1024, help="sizes run from this to 1,024")
    options = parser.parse_args()
    collection, random = data.load(options.source), np.random.default_rng(0)
    columns, signs = Channels().turning("y", options.up_axis)
    for name, split, most in (
        ("train", collection.train, options.train),
        ("test", collection.test, None),
    ):
        for label in options.classes or range(len(collection.class_names)):
            for row in np.flatnonzero(split.labels == label)[:most]:
                size = random.integers(options.fewest, 1025)
                parts = None if split.parts is None else split.parts[row][:size]
                path = options.out / name / collection.class_names[label] / str(row)
                save(path, split.points[row][:size, columns] * signs, parts, random)


if __name__ == "__main__":
    main()
