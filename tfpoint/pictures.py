"""Draws clouds. Matplotlib is imported on first use, and needs no screen."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

MOST_DRAWN = 30_000
GREY, RED = "#c9ccd1", "#d62728"
# The columns are right, up and toward the viewer, who looks down a little at a corner. Y is up.
_TURN, _TILT = np.radians([35, 25])
_VIEW = np.array(
    [
        [np.cos(_TURN), -np.sin(_TURN) * np.sin(_TILT), np.sin(_TURN) * np.cos(_TILT)],
        [0, np.cos(_TILT), np.sin(_TILT)],
        [-np.sin(_TURN), -np.cos(_TURN) * np.sin(_TILT), np.cos(_TURN) * np.cos(_TILT)],
    ]
)


def new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def as_png(figure: Any, dpi: int = 130) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="png", dpi=dpi)
    return image.getvalue()


def palette(labels: Any) -> dict[int, str]:
    """A colour for each label. After twenty, they repeat."""
    from matplotlib import colormaps, colors

    shades = [colors.to_hex(colormaps["tab20"](n)) for n in (*range(0, 20, 2), *range(1, 20, 2))]
    return {int(label): shades[n % len(shades)] for n, label in enumerate(sorted(set(labels)))}


def draw_cloud(
    axes: Any,
    xyz: np.ndarray,
    labels: np.ndarray | None = None,
    colors: Mapping[int, str] | None = None,
) -> None:
    """Draws `xyz [N, 3]`, Y up: by the `colors` of its `labels`, or else shaded by depth."""
    rows = np.flatnonzero(np.isfinite(xyz).all(axis=1))
    if len(rows) > MOST_DRAWN:
        rows = np.random.default_rng(0).choice(rows, MOST_DRAWN, replace=False)
    seen = (xyz[rows] - xyz[rows].mean(axis=0)) @ _VIEW
    order = seen[:, 2].argsort()
    right, up, depth = seen[order].T
    if labels is None or colors is None:
        span = np.ptp(depth) or 1.0
        style = {
            "c": depth,
            "cmap": "Blues",
            "vmin": depth[0] - 0.6 * span,
            "vmax": depth[0] + span,
        }
    else:
        style = {"c": [colors.get(label, GREY) for label in labels[rows[order]].tolist()]}
    inches = axes.figure.get_figheight()
    axes.scatter(
        right, up, s=np.clip(1500 * inches**2 / len(rows), 1, 4 * inches), linewidths=0, **style
    )
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def prediction_picture(
    xyz: np.ndarray,
    title: str,
    labels: np.ndarray | None = None,
    names: Mapping[int, str] | None = None,
) -> bytes:
    """A PNG of one cloud, Y up, with a legend of the labels that occur."""
    from matplotlib.patches import Patch

    figure = new_figure(6, 5)
    axes = figure.subplots()
    axes.set_title(title, parse_math=False)
    if labels is None or names is None:
        draw_cloud(axes, xyz)
        return as_png(figure)
    present = [label for label in np.unique(labels).tolist() if label in names]
    colors = palette(names if len(names) <= 20 else present)
    draw_cloud(axes, xyz, labels, colors)
    legend = figure.legend(
        [Patch(color=colors[label]) for label in present], ["."] * len(present), loc="outside right"
    )
    for text, label in zip(legend.get_texts(), present, strict=True):
        text.set(text=names[label], parse_math=False)
    return as_png(figure)
