"""ShapeNet Part (Yi et al., 2016), in its HDF5 release and its two text releases."""

import json
import logging
import re
from pathlib import Path

import numpy as np

from tfpoint.data import hdf5, layouts, storage, tables, text
from tfpoint.data.downloads import Archive
from tfpoint.data.layouts import Layout, Request
from tfpoint.data.splits import Collection, Split
from tfpoint.description import Channels
from tfpoint.errors import InputError

# Each category's name, WordNet synset and number of parts.
CATEGORIES = (
    ("Airplane", "02691156", 4),
    ("Bag", "02773838", 2),
    ("Cap", "02954340", 2),
    ("Car", "02958343", 4),
    ("Chair", "03001627", 4),
    ("Earphone", "03261776", 3),
    ("Guitar", "03467517", 3),
    ("Knife", "03624134", 2),
    ("Lamp", "03636649", 4),
    ("Laptop", "03642806", 2),
    ("Motorbike", "03790512", 6),
    ("Mug", "03797390", 2),
    ("Pistol", "03948459", 3),
    ("Rocket", "04099429", 3),
    ("Skateboard", "04225987", 3),
    ("Table", "04379243", 3),
)
CLASS_NAMES, SYNSETS, PART_COUNTS = zip(*CATEGORIES, strict=True)
COUNTS = (14007, 2874)
# Training and validation overlap, and PointNet++'s loader has been seen to find this many.
FEWEST_OFFICIAL_TRAINING_SHAPES = 13995
ARCHIVE = Archive(
    "shapenetcore_partanno_segmentation_benchmark_v0_normal.zip",
    sha256="0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe",
    mirrors=(
        "https://huggingface.co/datasets/cminst/ShapeNet/resolve/main",
        "https://huggingface.co/datasets/wangps/shapenet_segmentation/resolve/main",
    ),
)


def _find_hdf5(path: Path) -> list[Path]:
    """ModelNet40's shards have the same names."""
    if any(path.glob("*_hdf5_file_list.txt")) or any(path.glob("all_object_categories.txt")):
        return [path]
    return [path] if any(hdf5.has_key(shard, "pid") for shard in path.glob("ply_data_*.h5")) else []


def _read_hdf5(request: Request) -> Collection:
    folder = request.path

    def shards_of(split: str) -> list[Path]:
        return hdf5.find_shards(folder, split, f"{split}_hdf5_file_list.txt")

    request.choose_normals(
        f"{folder} is ShapeNet Part's HDF5 release, which has none; the '_normal' release has them"
    )
    shards = {"train": shards_of("train"), "test": shards_of("test")}
    if any(folder.glob("ply_data_val*.h5")) or (folder / "val_hdf5_file_list.txt").exists():
        shards["train"] = list(dict.fromkeys(shards["train"] + shards_of("val")))
    layouts.require_disjoint(*shards.values())
    classes = _listed_categories(folder / "all_object_categories.txt")
    train, test = (
        storage.read(hdf5.Shards(paths, classes, None, False, PART_COUNTS), folder, split)
        for split, paths in shards.items()
    )
    return _collection(request, train, test, hdf5.departures(shards["train"][0]))


def _read_text(request: Request) -> Collection:
    folder = request.path
    bare = any(any(folder.glob(f"{synset}/points*/")) for synset in SYNSETS)
    normals = request.choose_normals(
        f"{folder} is ShapeNet Part's release without them; the '_normal' release has them"
        if bare
        else None
    )
    classes = _listed_categories(folder / "synsetoffset2category.txt")
    train, val, test = (
        _listed_shapes(folder, split, classes, bare) for split in ("train", "val", "test")
    )
    columns = tables.XYZ if bare else (*tables.WITH_NORMALS, "part")
    splits = [
        tables.Tables(list(dict.fromkeys(shapes)), columns, part_counts=PART_COUNTS).convert(
            folder, split, normals
        )
        for split, shapes in (("train", train + val), ("test", test))
    ]
    return _collection(request, splits[0], splits[1], [])


def _collection(request: Request, train: Split, test: Split, departures: list[str]) -> Collection:
    whole = FEWEST_OFFICIAL_TRAINING_SHAPES <= len(train) <= COUNTS[0]
    found = layouts.count_departures((COUNTS[0] if whole else len(train), len(test)), COUNTS)
    if (categories := len(np.unique(test.labels))) < len(CATEGORIES):
        found.append(f"{categories} of the {len(CATEGORIES)} categories")
    _, stored, channels = train.points.shape
    return Collection(
        request.path.name,
        CLASS_NAMES,
        train,
        test,
        request.choose_points(stored),
        part_counts=PART_COUNTS,
        benchmark="shapenetpart",
        channels=Channels(("normals",) * (channels > 3)),
        departures=(*found, *departures),
    )


def _listed_categories(path: Path) -> list[int]:
    """The benchmark's number for each line's category; without the file, all of them."""
    if not path.exists():
        return list(range(len(CATEGORIES)))
    synsets = []
    for line in text.read_lines(path):
        # A spreadsheet drops the leading zero.
        found = [number.zfill(8) for number in re.findall(r"\d{7,}", line)]
        if len(found) != 1 or found[0] not in SYNSETS:
            raise InputError(
                f"{path} has the line {line[:80]!r}; expected one of ShapeNet Part's categories "
                "and its synset, such as 'Airplane 02691156'."
            )
        synsets += found
    text.require_distinct(path, synsets)
    return [SYNSETS.index(synset) for synset in synsets]


def _listed_shapes(folder: Path, split: str, classes: list[int], bare: bool) -> list[tables.Shape]:
    """Leaves out the categories that are not in `classes`, as PointNet++ does."""
    listing = folder / "train_test_split" / f"shuffled_{split}_file_list.json"
    shapes = []
    for synset, name in _entries(listing):
        label, home = SYNSETS.index(synset), folder / synset
        if label in classes and bare:
            parts = home / "points_label" / f"{name}.seg"
            shapes.append(tables.Shape(home / "points" / f"{name}.pts", label, parts))
        elif label in classes:
            shapes.append(tables.Shape(home / f"{name}.txt", label))
    missing = {
        shape: path
        for shape in shapes
        for path in (shape.table, shape.parts)
        if path and not path.is_file()
    }
    # The official lists may name a few training shapes that have no file: see the counts above.
    if len(missing) > (0 if split == "test" else len(shapes) // 500):
        raise InputError(f"{min(missing.values())} is missing, but {listing.name} names it.")
    for path in missing.values():
        logging.getLogger("tfpoint").warning("%s is missing, so its shape is left out.", path)
    return [shape for shape in shapes if shape not in missing]


def _entries(listing: Path) -> list[tuple[str, str]]:
    """Each listed shape's synset and name."""
    try:
        with text.open_text(listing) as file:
            entries = json.load(file)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{listing} is cut off or is not JSON: {error}.") from None
    found = []
    for entry in entries if isinstance(entries, list) else [entries]:
        match = re.fullmatch(r"shape_data/(\d{8})/([\w-]{1,200})", str(entry))
        if not match or match[1] not in SYNSETS:
            raise InputError(
                f"{listing} holds {entry!r:.80}; expected a list of 'shape_data/SYNSET/SHAPE', "
                "with ShapeNet Part's synsets."
            )
        found.append((match[1], match[2]))
    return found


HDF5 = Layout("segmentation", _find_hdf5, _read_hdf5)
TEXT = Layout(
    "segmentation",
    layouts.folder_with("synsetoffset2category.txt", "train_test_split/shuffled_*_file_list.json"),
    _read_text,
)
