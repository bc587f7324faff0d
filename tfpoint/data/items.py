"""Lists the clouds in a user's own folders, HDF5 files or NPZ files, without reading them."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import h5py
import numpy as np

from tfpoint import io
from tfpoint.data import hdf5
from tfpoint.description import Task
from tfpoint.errors import InputError
from tfpoint.io.checks import MOST_POINTS

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
ARCHIVE_SUFFIXES = (".h5", ".hdf5", ".npz")
KEYS = ("data", "label", "pid", "normal")
MOST_NPZ_BYTES = 2**33
MOST_CLOUDS = 2**22


@dataclass(frozen=True)
class Item:
    """A cloud. `read` gives it, with a label for each point if the task is segmentation.

    Items with one `stem` are one object, saved in several formats.
    """

    name: str
    stem: str
    class_name: str | None
    split: str | None
    read: Callable[[], io.Cloud]


@dataclass
class Listing:
    """`files` are all that the items are read from, and `notes` are for the user."""

    items: list[Item] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextmanager
def listed(path: Path, task: Task) -> Iterator[Listing]:
    """The items can be read within the block."""
    with ExitStack() as stack:
        if archives := find_archives(path):
            listing = Listing(files=list(archives))
            for archive, split in archives.items():
                listing.items += _archive_items(archive, _open(archive, stack), split, task)
        else:
            listing = _folder_items(path, task)
        yield listing


def holds_clouds(path: Path) -> bool:
    return bool(find_archives(path) or (path.is_dir() and io.find_files(path)))


def find_archives(path: Path) -> dict[Path, str | None]:
    """The HDF5 or NPZ files of whole data sets that a path stands for, and the split of each."""

    def is_archive(file: Path) -> bool:
        hidden = file.name.startswith(".")
        return file.suffix.lower() in ARCHIVE_SUFFIXES and file.is_file() and not hidden

    def split_of(file: Path) -> str | None:
        words = re.findall("[a-z]+", file.stem.lower())
        words = [re.sub("^(train|test)(set|data)$", r"\1", word) for word in reversed(words)]
        return next((SPLITS[word] for word in words if word in SPLITS), None)

    if is_archive(path):
        partner = path.with_name(re.sub("(?i)train(ing)?(?!.*train)", "test", path.name))
        if split_of(path) == "train" and is_archive(partner):
            return {path: "train", partner: "test"}
        return {path: None}
    files = sorted(filter(is_archive, path.iterdir())) if path.is_dir() else []
    # An NPZ file may also be a single cloud.
    return {
        file: split_of(file) for file in files if file.suffix.lower() != ".npz" or _holds_set(file)
    }


def _holds_set(file: Path) -> bool:
    try:
        with ZipFile(file) as archive, archive.open("data.npy") as member:
            np.lib.format.read_magic(member)
            return len(np.lib.format.read_array_header_1_0(member)[0]) == 3
    except KeyError, ValueError:
        return False
    except BadZipFile:
        return file.stem.lower() in SPLITS


def _folder_items(folder: Path, task: Task) -> Listing:
    listing, labelled, files = Listing(), task == "segmentation", io.find_files(folder)
    relatives = [file.relative_to(folder) for file in files]
    # Both train/CLASS and CLASS/train are in use.
    level, markers = next(
        ((n, found) for n in (0, 1) if (found := _split_folders(relatives, n))), (0, {})
    )
    for file, relative in zip(files, relatives, strict=True):
        folders = list(relative.parts[:-1])
        split = markers.get(folders[level]) if len(folders) > level else None
        if split:
            del folders[level]
        elif "train" in markers.values():
            continue
        if labelled or folders:
            name, stem = relative.as_posix(), relative.with_suffix("").as_posix()
            read = partial(io.read, file, labelled=labelled)
            listing.items.append(Item(name, stem, None if labelled else folders[0], split, read))
            listing.files += [file, *io.side_files(file)]
    if not listing.items:
        raise InputError(
            f"{folder} has no class folders; expected [train|test/]CLASS/FILE. For files with a "
            "label for each point, use train_seg.py."
        )
    if strays := len(files) - len(listing.items):
        listing.notes.append(
            f"{strays} file(s) outside the class or split folders were passed over."
        )
    return listing


def _split_folders(files: list[Path], level: int) -> dict[str, str]:
    """The folders at this depth that name a split. Among classes, `train` is one that has rails."""
    names = {file.parts[level] for file in files if len(file.parts) > level + 1}
    found = {name: SPLITS[name.lower()] for name in names if name.lower() in SPLITS}
    return {} if set(found.values()) == {"train"} and len(found) < len(names) else found


def _open(path: Path, stack: ExitStack) -> dict[str, Any]:
    """The arrays that have one of `KEYS`, in any letter case."""
    try:
        if path.suffix.lower() == ".npz":
            size = sum(entry.file_size for entry in stack.enter_context(ZipFile(path)).filelist)
            if size > MOST_NPZ_BYTES:
                raise InputError(f"{path} unpacks to over {MOST_NPZ_BYTES:,} bytes. Use HDF5.")
            file = stack.enter_context(np.load(path, allow_pickle=False))
        else:
            file = stack.enter_context(h5py.File(path, "r", rdcc_nbytes=2**28))
        arrays = {key.lower(): file[key] for key in file if key.lower() in KEYS}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile, MemoryError) as error:
        raise InputError(f"{path} is cut off, damaged or of another kind: {error}") from None
    for key, array in arrays.items():
        if not hasattr(array, "dtype") or (key != "label" and array.dtype.kind not in "fiu"):
            raise InputError(f"{path}: '{key}' must be an array of numbers.")
        if isinstance(array, h5py.Dataset) and not hdf5.is_written(array):
            raise InputError(f"{path}: some of '{key}' was never written.")
    return arrays


def _archive_items(path: Path, arrays: dict[str, Any], split: str | None, task: Task) -> list[Item]:
    for key in ("data", "label" if task == "classification" else "pid"):
        if key not in arrays:
            raise InputError(f"{path} has no key '{key}', which {task} needs.")
    shape = arrays["data"].shape
    if (
        len(shape) != 3
        or shape[2] not in (3, 6)
        or shape[0] > MOST_CLOUDS
        or shape[1] > MOST_POINTS
    ):
        raise InputError(
            f"{path}: 'data' must have shape [clouds, points, 3], or 6 with normals, and at most "
            f"{MOST_CLOUDS:,} clouds of {MOST_POINTS:,} points; it has {shape}."
        )
    allowed = {
        "label": [shape[:1], (shape[0], 1)],
        "pid": [shape[:2], (*shape[:2], 1)],
        "normal": [(*shape[:2], 3)],
    }
    for key in allowed.keys() & arrays.keys():
        if arrays[key].shape not in allowed[key]:
            raise InputError(f"{path}: '{key}' has shape {arrays[key].shape}, but 'data' {shape}.")

    def read(row: int) -> io.Cloud:
        try:
            points = arrays["data"][row].astype(np.float64)
            normals = arrays["normal"][row] if "normal" in arrays else points[:, 3:]
            parts = arrays["pid"][row].ravel() if task == "segmentation" else None
        except OSError as error:
            raise InputError(f"{path} is damaged at cloud {row}: {error}") from None
        labels = None if parts is None else _whole_numbers(parts, path, "pid")
        normals = normals.astype(np.float32) if normals.size else None
        return io.Cloud(points[:, :3], normals=normals, labels=labels)

    names: Any = [None] * shape[0]
    if task == "classification":
        labels = arrays["label"][()].ravel()
        if labels.dtype.kind in "fiub":
            labels = _whole_numbers(labels, path, "label")
        names = [
            name.decode(errors="replace") if isinstance(name, bytes) else str(name)
            for name in labels
        ]
    titles = (f"{path.name}, cloud {row}" for row in range(shape[0]))
    return [
        Item(title, title, names[row], split, partial(read, row))
        for row, title in enumerate(titles)
    ]


def _whole_numbers(values: np.ndarray, path: Path, key: str) -> np.ndarray:
    if (
        values.dtype.kind == "f"
        and (wrong := ~np.isfinite(values) | (values != values.round())).any()
    ):
        raise InputError(f"{path}: '{key}' holds {values[wrong][0]}, which is no whole number.")
    return values.astype(np.int64)
