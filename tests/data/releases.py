"""Small data sets in the layouts of the benchmarks' releases."""

import json

import h5py
import numpy as np

from tfpoint.data.shapenet_part import CATEGORIES

AIRPLANE, CHAIR, MUG = 0, 4, 11
FIRST_PARTS = {AIRPLANE: 0, CHAIR: 12, MUG: 36}
LABELS = [AIRPLANE, CHAIR, MUG]


def replace_key(shard, key, value):
    with h5py.File(shard, "a") as file:
        file.pop(key, None)
        if value is not None:
            file[key] = value


def unit_sphere(xyz):
    centred = xyz - xyz.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1).max()


def write_modelnet_text(folder):
    random = np.random.default_rng(0)
    names = ["flower_pot", "tv_stand"]
    for name in names:
        (folder / name).mkdir(parents=True)
        for number in (1, 2, 3):
            path = folder / name / f"{name}_000{number}.txt"
            np.savetxt(path, random.normal(size=(12, 6)), "%.6f", ",")
    (folder / "modelnet40_shape_names.txt").write_text("\n".join(names) + "\n")
    for split, numbers in (("train", (1, 2)), ("test", (3,))):
        listing = "".join(f"{name}_000{number}\n" for name in names for number in numbers)
        (folder / f"modelnet40_{split}.txt").write_text(listing)
    return folder


def write_scanobjectnn(folder, stem="objectdataset"):
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in (("training", 15), ("test", 4)):
        with h5py.File(folder / f"{split}_{stem}.h5", "w") as file:
            file["data"] = random.normal(5, 3, (count, 24, 3)).astype(np.float32)
            file["label"] = np.arange(count, dtype=np.int32)
    return folder / f"training_{stem}.h5"


def _write_categories(path, labels):
    path.write_text("".join("{}\t{}\n".format(*CATEGORIES[label]) for label in labels))


def write_shapenet_hdf5(folder):
    """Each split has an airplane, a chair and a mug, whose points take two parts in turn."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    _write_categories(folder / "all_object_categories.txt", range(16))
    for split in ("train", "val", "test"):
        (folder / f"{split}_hdf5_file_list.txt").write_text(f"ply_data_{split}0.h5\n")
        with h5py.File(folder / f"ply_data_{split}0.h5", "w") as file:
            file["data"] = random.normal(size=(3, 16, 3)).astype(np.float32)
            file["label"] = np.uint8(LABELS)[:, None]
            file["pid"] = np.uint8([FIRST_PARTS[label] + np.arange(16) % 2 for label in LABELS])
    return folder


def write_shapenet_text(folder, normals):
    """Like `write_shapenet_hdf5`, with 10, 11 and 12 points. A shape is named after its split."""
    random = np.random.default_rng(0)
    (folder / "train_test_split").mkdir(parents=True)
    _write_categories(folder / "synsetoffset2category.txt", LABELS)

    def save(path, table, style):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, table, style)

    for split in ("train", "val", "test"):
        entries = [f"shape_data/{CATEGORIES[label][1]}/{split}" for label in LABELS]
        listing = folder / "train_test_split" / f"shuffled_{split}_file_list.json"
        listing.write_text(json.dumps(entries))
        for count, label in enumerate(LABELS, 10):
            home = folder / CATEGORIES[label][1]
            points, parts = random.normal(size=(count, 6)), np.arange(count) % 2
            if normals:
                save(home / f"{split}.txt", np.c_[points, parts + FIRST_PARTS[label]], "%.6f")
            else:
                save(home / "points" / f"{split}.pts", points[:, :3], "%.6f")
                save(home / "points_label" / f"{split}.seg", parts + 1, "%d")
    return folder
