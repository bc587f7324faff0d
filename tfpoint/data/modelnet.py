"""ModelNet40 (Wu et al., 2015), in the layout of its HDF5 release."""

from collections import Counter
from os import PathLike
from pathlib import Path

from tfpoint.data import hdf5
from tfpoint.data.splits import Collection
from tfpoint.errors import InputError
from tfpoint.ops import arguments

CLASS_NAMES = tuple(
    """airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser
    flower_pot glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano plant
    radio range_hood sink sofa stairs stool table tent toilet tv_stand vase wardrobe xbox""".split()  # noqa: SIM905
)
PROTOCOL_POINTS = 1024


def load_modelnet40(folder: str | PathLike[str], num_points: int | None = None) -> Collection:
    """Reads a folder such as `modelnet40_ply_hdf5_2048`.

    Args:
        folder: holds `ply_data_train*.h5` and `ply_data_test*.h5`, with keys `data` and `label`.
        num_points: how many to keep from the start of each cloud, which the release stores in
            farthest-point order. By default 1,024, or all if there are fewer.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. Expected ModelNet40's HDF5 release, unpacked: a folder "
            "with ply_data_train0.h5, ply_data_test0.h5 and so on."
        )
    train, test = hdf5.find_shards(folder, "train"), hdf5.find_shards(folder, "test")
    if shared := set(train) & set(test):
        raise InputError(f"{min(shared)} is listed for both training and test.")
    if num_points is None:
        num_points = min(PROTOCOL_POINTS, hdf5.stored_points(train[0]))
    num_points = arguments.positive_int("num_points", num_points)
    names = _class_names(folder / "shape_names.txt")
    splits = [hdf5.read_split(shards, num_points, len(names)) for shards in (train, test)]
    return Collection(folder.resolve().name, names, splits[0], splits[1], num_points)


def _class_names(path: Path) -> tuple[str, ...]:
    if not path.exists():
        return CLASS_NAMES
    names = tuple(hdf5.read_lines(path))
    if not names:
        raise InputError(f"{path} is empty; expected a class name on each line.")
    [(commonest, count)] = Counter(names).most_common(1)
    if count > 1:
        raise InputError(f"{path} names the class {commonest!r} twice.")
    # A title above the benchmark's own names would shift every one of them.
    return CLASS_NAMES if names[-len(CLASS_NAMES) :] == CLASS_NAMES else names
