"""ScanObjectNN (Uy et al., 2019). Only a file's folder and stem together tell its variant."""

import re
from pathlib import Path

from tfpoint.data import hdf5, layouts, storage
from tfpoint.data.layouts import Layout, Request
from tfpoint.data.splits import Collection
from tfpoint.errors import InputError

CLASS_NAMES = tuple(
    "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet".split()  # noqa: SIM905
)
# By folder and stem: the variant, and its numbers of training and test shapes.
VARIANTS = {
    ("main_split_nobg", "objectdataset"): ("OBJ_ONLY", (2309, 581)),
    ("main_split", "objectdataset"): ("OBJ_BG", (2309, 581)),
    ("main_split", "objectdataset_augmentedrot_scale75"): ("PB_T50_RS", (11416, 2882)),
}
FILE_NAME = re.compile(r"(?:training|test)_(objectdataset\w*)\.h5")


def refuse_download() -> Path:
    raise InputError(
        "ScanObjectNN is given out after a terms-of-use form, at "
        "https://hkust-vgd.github.io/scanobjectnn/. Unpack h5_files.zip and give a variant's path, "
        "such as h5_files/main_split/training_objectdataset_augmentedrot_scale75.h5."
    )


def _find(path: Path) -> list[Path]:
    """The training file stands for its variant."""
    files = path.glob("*_objectdataset*.h5") if path.is_dir() else [path]
    stems = {match[1] for file in files if (match := FILE_NAME.fullmatch(file.name))}
    return [(path if path.is_dir() else path.parent) / f"training_{stem}.h5" for stem in stems]


def _read(request: Request) -> Collection:
    folder, stem = request.path.parent, request.path.stem.removeprefix("training_")
    files = {"train": request.path, "test": folder / f"test_{stem}.h5"}
    for file in files.values():
        if not file.is_file():
            raise InputError(f"{file} is missing; each variant has a training and a test file.")
    request.choose_normals("ScanObjectNN has none")
    num_points = request.choose_points(hdf5.stored_points(request.path))
    classes = range(len(CLASS_NAMES))
    train, test = (
        storage.read(hdf5.Shards([file], classes, num_points, False, normalize=True), file, split)
        for split, file in files.items()
    )
    name, benchmark, departures = f"{folder.name}/{stem}", None, []
    if (folder.name, stem) in VARIANTS:
        name, counts = VARIANTS[folder.name, stem]
        benchmark = f"scanobjectnn-{name.lower()}"
        departures = layouts.count_departures((len(train), len(test)), counts)
        departures += hdf5.departures(request.path)
    return Collection(
        f"ScanObjectNN {name}",
        CLASS_NAMES,
        train,
        test,
        num_points,
        benchmark=benchmark,
        repeats_objects="augmented" in stem,
        departures=tuple(departures),
    )


HDF5 = Layout("classification", _find, _read)
