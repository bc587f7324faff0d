"""A user's files: Z up, in millimetres, far from the origin."""

import numpy as np
from clouds import sphere

OFFSET = np.array([5e5, 4e6, 100])


def shape(kind, random, size=80):
    """A `tower` is tall, and a `plate` flat."""
    return sphere(random, 1, size)[0] * ([1, 1, 4] if kind == "tower" else [4, 4, 1]) * 100 + OFFSET


def write_table(path, points, labels=None, header="x,y,z"):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (
        points.tolist()
        if labels is None
        else [[*p, n] for p, n in zip(points.tolist(), labels, strict=True)]
    )
    header += ",label" * (labels is not None)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def write_classes(folder, names=("plate", "tower"), count=10, seed=0):
    random = np.random.default_rng(seed)
    for name, kind in zip(names, ("plate", "tower"), strict=True):
        for number in range(count):
            write_table(folder / name / f"{number}.csv", shape(kind, random))
    return folder


def by_height(points, values=(4, 12, 14)):
    """The lower third, the middle and the top."""
    heights = points[:, 2]
    return np.take(values, np.searchsorted(np.quantile(heights, [1 / 3, 2 / 3]), heights))


def write_labelled(folder, values=(4, 12, 14), count=10, seed=0):
    random = np.random.default_rng(seed)
    for number in range(count):
        points = shape("tower", random, 120)
        write_table(folder / f"{number}.csv", points, by_height(points, values))
    return folder
