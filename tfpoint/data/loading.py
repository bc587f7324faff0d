"""Finds the data set that a name or a path stands for."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from tfpoint.data import items, modelnet, own, scanobjectnn, shapenet_part
from tfpoint.data.layouts import Layout, Request
from tfpoint.data.splits import Collection, Selection, Split
from tfpoint.description import FEATURES, Description, Task, checked_up_axis
from tfpoint.errors import InputError
from tfpoint.ops import arguments
from tfpoint.paths import as_path

# The first that recognises a path reads it.
LAYOUTS = (shapenet_part.HDF5, shapenet_part.TEXT, modelnet.HDF5, modelnet.TEXT, scanobjectnn.HDF5)
BENCHMARKS: dict[str, tuple[Task, Callable[[], Path]]] = {
    "modelnet40": ("classification", modelnet.ARCHIVE.fetch),
    "scanobjectnn": ("classification", scanobjectnn.refuse_download),
    "shapenetpart": ("segmentation", shapenet_part.ARCHIVE.fetch),
}
COMMANDS = {"classification": "train_cls.py", "segmentation": "train_seg.py"}
# From the folder above ScanObjectNN's h5_files to its variants.
SEARCH_DEPTH = 2
MOST_CHOICES_SHOWN = 12


def load(
    source: str | os.PathLike[str],
    *,
    num_points: int | None = None,
    normals: bool | None = False,
    task: Task | None = None,
    features: Sequence[str] = (),
    up_axis: str | None = None,
    keep_scale: bool = False,
    ignore_labels: Sequence[str | int] = (),
    run: Description | None = None,
    trained_on: frozenset[str] = frozenset(),
) -> Collection:
    """Reads a benchmark, a data set in the layout of one, or a user's own clouds.

    Args:
        source: `modelnet40` or `shapenetpart`, which are downloaded once; or the path of a release,
            of a folder above it, or of one of ScanObjectNN's files; or a folder of clouds, or an
            HDF5 or NPZ file of them.
        num_points: a model's input. By default the data decides.
        normals: True requires them, False leaves them out, and None takes them if they are there.
        task: `classification` or `segmentation`, to refuse data of the other kind unread.
            A user's own clouds are for classification unless this says otherwise.
        features: required inputs after xyz, of `normals`, `colors` and `intensity`.
        up_axis: that of the files; by default Y for a benchmark's layout and Z for others.
        keep_scale: add the logarithm of each cloud's radius as a channel.
        ignore_labels: points with these labels, or clouds of these classes, are not scored.
        run: read a test split for this trained model, with its labels and channels. Of clouds with
            no split, that is all but those whose fingerprints are in `trained_on`.

    Raises:
        InputError: the data cannot be used. The message names the file and the cause.
    """
    if num_points is not None:
        num_points = arguments.positive_int("num_points", num_points)
    arguments.one_of("task", task, (*get_args(Task), None))
    up_axis = None if up_axis is None else checked_up_axis(up_axis)
    for feature in set(features).difference(FEATURES):
        raise InputError(f"--features takes {', '.join(FEATURES)} or none; received {feature}.")
    normals = "normals" in features or normals
    features = tuple(
        name for name in FEATURES if name in features or (name == "normals" and normals)
    )
    ignored = tuple(map(str, ignore_labels))
    request = Request(
        Path(), num_points, normals, features, up_axis, keep_scale, ignored, run, trained_on
    )
    name = os.fspath(source)
    if not name:
        raise InputError(f"The data's path is empty. {_expected()}")
    try:
        releases = _search(path := _absolute(name))
        if not releases and items.holds_clouds(path):
            return own.read(replace(request, path=path), task or "classification")
        if not releases and name.lower() in BENCHMARKS:
            kind, fetch = BENCHMARKS[name.lower()]
            _require_task(name, kind, task)
            releases = _search(path := fetch())
        release, layout = _only(releases, path)
        _require_task(release, layout.task, task)
        return _read_release(layout, replace(request, path=release))
    except OSError as error:
        raise InputError(f"{error.filename or name} cannot be read: {error.strerror}.") from None


def _read_release(layout: Layout, request: Request) -> Collection:
    if request.keep_scale or request.ignore_labels or set(request.features) - {"normals"}:
        raise InputError(
            f"{request.path} is in a benchmark's layout, which has no colours, intensity, sizes "
            "(--keep-scale) or labels to ignore."
        )
    found = replace(layout.read(request), up_axis=request.up_axis)
    if request.up_axis in (None, "y"):
        return found
    columns, signs = found.channels.turning(request.up_axis or "y", "y")

    def turned(split: Split) -> Split:
        points = Selection(
            lambda rows: split.points[rows][..., columns] * signs, split.points.shape
        )
        return replace(split, points=points)

    return replace(found, train=turned(found.train), test=turned(found.test))


def _absolute(name: str) -> Path:
    path = as_path(name)
    # A link to a file keeps its name, which tells ScanObjectNN's variant.
    return path.parent.resolve() / path.name if path.is_file() else Path(os.path.realpath(path))


def _search(path: Path, depth: int = SEARCH_DEPTH) -> dict[Path, Layout]:
    if not path.exists():
        return {}
    for layout in LAYOUTS:
        if releases := layout.find(path):
            return dict.fromkeys(releases, layout)
    found: dict[Path, Layout] = {}
    for child in path.iterdir() if depth and path.is_dir() else []:
        with suppress(PermissionError):
            if child.is_dir() and not child.name.startswith("."):
                found |= _search(child, depth - 1)
    return found


def _only(releases: dict[Path, Layout], path: Path) -> tuple[Path, Layout]:
    if not releases:
        problem = "is in no known layout" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. {_expected()}")
    if len(releases) > 1:
        shown = [str(release) for release in sorted(releases)[:MOST_CHOICES_SHOWN]]
        more = ", ..." if len(releases) > len(shown) else ""
        raise InputError(
            f"{path} holds {len(releases)} data sets. Give one of these: {', '.join(shown)}{more}"
        )
    return releases.popitem()


def _expected() -> str:
    return (
        f"Expected a benchmark's name ({', '.join(BENCHMARKS)}) or unpacked release (a folder "
        "with ply_data_train0.h5, modelnet40_train.txt, synsetoffset2category.txt or "
        "training_objectdataset.h5), a folder of [train|test/]CLASS/FILE, or an HDF5 or NPZ file."
    )


def _require_task(source: str | Path, kind: Task, task: Task | None) -> None:
    if task not in (None, kind):
        raise InputError(f"{source} is data for {kind}, not {task}. Use {COMMANDS[kind]}.")
