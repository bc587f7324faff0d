"""ModelNet40 (Wu et al., 2015), in its HDF5 and text releases."""

from pathlib import Path

import numpy as np

from tfpoint.data import hdf5, layouts, storage, tables, text
from tfpoint.data.downloads import Archive
from tfpoint.data.layouts import Layout, Request
from tfpoint.data.splits import Collection, Split
from tfpoint.description import Channels
from tfpoint.errors import InputError

CLASS_NAMES = tuple(
    """airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser
    flower_pot glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano plant
    radio range_hood sink sofa stairs stool table tent toilet tv_stand vase wardrobe xbox""".split()  # noqa: SIM905
)
HDF5_COUNTS, TEXT_COUNTS = (9840, 2468), (9843, 2468)
ARCHIVE = Archive(
    "modelnet40_ply_hdf5_2048.zip",
    sha256="f01b8189281fae5790e39deb9f3eca86e446b771bdc665c6ad05f28d039b20e7",
    mirrors=(
        "https://huggingface.co/datasets/Msun/modelnet40/resolve/main",
        "https://github.com/ma-xu/pointMLP-pytorch/releases/download/Modenet40_dataset",
    ),
)
SPLITS = ("train", "test")


def _read_hdf5(request: Request) -> Collection:
    folder = request.path
    shards = {split: hdf5.find_shards(folder, split, f"{split}_files.txt") for split in SPLITS}
    layouts.require_disjoint(*shards.values())
    everything = shards["train"] + shards["test"]
    bare = next((shard for shard in everything if not hdf5.has_key(shard, "normal")), None)
    normals = request.choose_normals(f"{bare} has no key 'normal'" if bare else None)
    num_points = request.choose_points(hdf5.stored_points(everything[0]))
    names = _listed_names(folder)
    classes = range(len(names or CLASS_NAMES))
    train, test = (
        storage.read(hdf5.Shards(paths, classes, num_points, normals), folder, split)
        for split, paths in shards.items()
    )
    departures = layouts.count_departures((len(train), len(test)), HDF5_COUNTS)
    return _collection(folder, names, train, test, departures + hdf5.departures(everything[0]))


def _read_text(request: Request) -> Collection:
    folder = request.path
    names = _listed_names(folder)
    shapes = {split: _listed_shapes(folder, split, names or CLASS_NAMES) for split in SPLITS}
    layouts.require_disjoint(*([shape.table for shape in shapes[split]] for split in SPLITS))
    # Several, so that one table that is cut off cannot lower the default.
    stored = max(len(text.read_lines(shape.table)) for shape in shapes["train"][:4])
    num_points = request.choose_points(stored)
    train, test = (
        tables.Tables(shapes[split], tables.WITH_NORMALS, ",", num_points).convert(
            folder, split, request.choose_normals(None)
        )
        for split in SPLITS
    )
    departures = layouts.count_departures((len(train), len(test)), TEXT_COUNTS)
    return _collection(folder, names, train, test, departures)


def _collection(
    folder: Path, names: tuple[str, ...] | None, train: Split, test: Split, departures: list[str]
) -> Collection:
    official = names == CLASS_NAMES if names else len(np.unique(train.labels)) == len(CLASS_NAMES)
    _, num_points, channels = train.points.shape
    # Other data is often saved under these file names.
    numbers = tuple(map(str, range(max(train.labels.max(), test.labels.max()) + 1)))
    return Collection(
        folder.name,
        names or (CLASS_NAMES if official else numbers),
        train,
        test,
        num_points,
        benchmark="modelnet40" if official else None,
        channels=Channels(("normals",) * (channels > 3)),
        departures=tuple(departures) if official else (),
    )


def _listed_names(folder: Path) -> tuple[str, ...] | None:
    paths = (folder / name for name in ("modelnet40_shape_names.txt", "shape_names.txt"))
    if not (path := next(filter(Path.exists, paths), None)):
        return None
    names = tuple(text.read_lines(path))
    text.require_distinct(path, names)
    # A title above the benchmark's own names would shift every one of them.
    return CLASS_NAMES if names[-len(CLASS_NAMES) :] == CLASS_NAMES else names


def _listed_shapes(folder: Path, split: str, names: tuple[str, ...]) -> list[tables.Shape]:
    listing = folder / f"modelnet40_{split}.txt"
    identifiers = text.read_lines(listing)
    text.require_distinct(listing, identifiers)
    shapes = []
    for identifier in identifiers:
        name = identifier.rpartition("_")[0]
        if name not in names:
            raise InputError(
                f"{listing} names {identifier[:80]!r}; expected a known class and a number, "
                f"such as '{names[0]}_0001'."
            )
        table = folder / name / f"{identifier}.txt"
        if not table.is_file():
            raise InputError(f"{table} is missing, but {listing.name} names it.")
        shapes.append(tables.Shape(table, names.index(name)))
    return shapes


HDF5 = Layout("classification", layouts.folder_with("ply_data_*.h5", "train_files.txt"), _read_hdf5)
TEXT = Layout(
    "classification", layouts.folder_with("modelnet40_train.txt", "modelnet40_test.txt"), _read_text
)
