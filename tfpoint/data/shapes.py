"""Generated shapes, so that a first training needs no download. Y is up."""

from collections.abc import Callable, Sequence

import numpy as np

from tfpoint.data.splits import Collection, Split
from tfpoint.ops import arguments

# A surface is triangles [n, 3, 3]. A shape is a list of surfaces, made from a source of sizes.
Between = Callable[[float, float], float]
Maker = Callable[[Between], list[np.ndarray]]
NOISE = 0.005


def _sheet(grid: np.ndarray) -> np.ndarray:
    """Triangulates a grid of vertices `[rows, columns, 3]`."""
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return np.stack([a, b, c, b, c, d], axis=-2).reshape(-1, 3, 3)


def _lathe(profile: Sequence[tuple[float, float]] | np.ndarray, sides: int = 24) -> np.ndarray:
    """Turns a line of (radius, height) about the Y axis."""
    radius, height = np.asarray(profile, float).T[:, :, None]
    angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    return _sheet(
        np.stack(np.broadcast_arrays(radius * np.cos(angle), height, radius * np.sin(angle)), -1)
    )


def _arc(center: float, width: float, height: float, start: float, stop: float) -> np.ndarray:
    angle = np.linspace(start, stop, 13) * np.pi
    return np.stack([center + width * np.cos(angle), height * np.sin(angle)], axis=-1)


def _block(size: Sequence[float], center: Sequence[float] = (0, 0, 0)) -> np.ndarray:
    corner = 0.5**0.5
    return _lathe([(0, -0.5), (corner, -0.5), (corner, 0.5), (0, 0.5)], sides=4) * size + center


def _table(between: Between, width: float, depth: float) -> list[np.ndarray]:
    height, leg = between(0.7, 1.1), between(0.05, 0.12)
    corners = [
        (x * (width - leg), -height / 2, z * (depth - leg))
        for x in (-0.5, 0.5)
        for z in (-0.5, 0.5)
    ]
    return [
        _block((width, between(0.04, 0.12), depth)),
        *(_block((leg, height, leg), at) for at in corners),
    ]


def _chair(between: Between) -> list[np.ndarray]:
    width, depth, back = between(0.8, 1.2), between(0.8, 1.2), between(0.7, 1.3)
    return [*_table(between, width, depth), _block((width, back, 0.08), (0, back / 2, depth / 2))]


def _cylinder(between: Between) -> list[np.ndarray]:
    height = between(1.2, 4)
    return [_lathe([(0, 0), (1, 0), (1, height), (0, height)])]


def _torus(between: Between) -> list[np.ndarray]:
    tube = between(0.15, 0.45)
    return [_lathe(_arc(1, tube, tube, 0, 2))]


def _lamp(between: Between) -> list[np.ndarray]:
    top, shade = between(2, 3.5), between(0.7, 1.2)
    stand = _lathe([(0, 0), (between(0.4, 0.7), 0), (0.07, 0.15), (0.07, top)])
    return [stand, _lathe([(shade, top - between(0.5, 1)), (shade * between(0.4, 0.8), top)])]


def _mug(between: Between) -> list[np.ndarray]:
    height, reach = between(1.8, 2.8), between(0.55, 0.8)
    # The half of a ring with x > 0, stood upright against the wall.
    ring = _lathe(_arc(reach, 0.12, 0.12, 0, 2))[..., [0, 2, 1]]
    handle = ring[ring[..., 0].mean(axis=1) > 0] + (1, height / 2, 0)
    return [_lathe([(0, 0), (1, 0), (1, height)]), handle]


SHAPES: dict[str, Maker] = {
    "ball": lambda between: [_lathe(_arc(0, 1, between(0.7, 1.4), -0.5, 0.5))],
    "box": lambda between: [_block([between(0.5, 1.5) for _ in range(3)])],
    "chair": _chair,
    "cone": lambda between: [_lathe([(0, 0), (1, 0), (0, between(1.2, 3))])],
    "cylinder": _cylinder,
    "lamp": _lamp,
    "table": lambda between: _table(between, between(1.2, 2.2), between(0.8, 1.4)),
    "torus": _torus,
}

# Each category's maker, and the part that each of its surfaces belongs to.
SHAPES_WITH_PARTS: dict[str, tuple[Maker, tuple[int, ...]]] = {
    "chair": (_chair, (0, 1, 1, 1, 1, 2)),  # seat, legs, back
    "lamp": (_lamp, (0, 1)),  # stand, shade
    "mug": (_mug, (0, 1)),  # body, handle
    "table": (SHAPES["table"], (0, 1, 1, 1, 1)),  # top, legs
}


def generate_shapes(
    num_points: int = 512,
    *,
    parts: bool = False,
    train_per_class: int = 80,
    test_per_class: int = 25,
    seed: int = 0,
) -> Collection:
    """Eight kinds of shape, each with random proportions and heading, and a little noise.

    With `parts`, four kinds for segmentation, in which every point has one of nine part labels.
    """
    num_points = arguments.positive_int("num_points", num_points)
    kinds = SHAPES_WITH_PARTS if parts else {name: (make, ()) for name, make in SHAPES.items()}
    makers, surface_parts = zip(*kinds.values(), strict=True)
    part_counts = tuple(len(set(ids)) for ids in surface_parts)

    def split(per_class: int, stream: int) -> Split:
        random = np.random.default_rng([seed, stream])
        labels = np.tile(np.arange(len(makers), dtype=np.int32), per_class)
        samples = [_sample(makers[label](random.uniform), num_points, random) for label in labels]
        clouds = np.array([points for points, _ in samples], np.float32)
        if not parts:
            return Split(clouds, labels)
        ids = [
            sum(part_counts[:label]) + np.array(surface_parts[label])[surfaces]
            for label, (_, surfaces) in zip(labels, samples, strict=True)
        ]
        return Split(clouds, labels, np.array(ids, np.int32))

    train, test = split(train_per_class, 0), split(test_per_class, 1)
    return Collection(
        "built-in shapes", tuple(kinds), train, test, num_points, part_counts if parts else None
    )


def _sample(
    surfaces: list[np.ndarray], count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points `[count, 3]`, and the surface that each lies on."""
    triangles = np.concatenate(surfaces)
    owners = np.repeat(np.arange(len(surfaces)), [len(surface) for surface in surfaces])
    edges = triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=-1)
    chosen = random.choice(len(triangles), count, p=areas / areas.sum())
    points = np.einsum("nc,nca->na", random.dirichlet([1, 1, 1], count), triangles[chosen])
    middle = points.mean(axis=0)
    points = (points - middle) / np.linalg.norm(triangles - middle, axis=-1).max()
    heading = random.uniform(0, 2 * np.pi)
    cos, sin = np.cos(heading), np.sin(heading)
    turned = points @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]
    return turned + random.normal(0, NOISE, points.shape), owners[chosen]
