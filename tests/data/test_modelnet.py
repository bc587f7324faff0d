import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import write_modelnet

from tfpoint.data import hdf5, load_modelnet40
from tfpoint.data.modelnet import CLASS_NAMES
from tfpoint.errors import InputError


@pytest.fixture
def folder(tmp_path):
    return write_modelnet(tmp_path / "modelnet")


def test_reads_a_prefix_of_every_shard(folder):
    collection = load_modelnet40(folder, 20)
    assert collection.class_names == ("flat", "round")
    assert (collection.train.points.shape, collection.test.labels.shape) == ((12, 20, 3), (10,))
    with h5py.File(folder / "ply_data_train1.h5") as file:
        assert_array_equal(collection.train.points[8:], file["data"][:, :20], strict=True)
    assert load_modelnet40(folder).train.points.shape[1] == 32


def test_needs_no_text_files(folder):
    for path in folder.glob("*.txt"):
        path.unlink()
    collection = load_modelnet40(folder)
    assert (len(collection.train), collection.class_names) == (12, CLASS_NAMES)


def test_text_files_as_windows_saves_them(folder):
    for path in folder.glob("*.txt"):
        text = path.read_text().replace("/", "\\").replace("\n", " \r\n\r\n")
        path.write_bytes(text.encode("utf-8-sig"))
    collection = load_modelnet40(folder)
    assert (len(collection.train), collection.class_names) == (12, ("flat", "round"))


def test_a_title_does_not_shift_the_names(folder):
    (folder / "shape_names.txt").write_text("\n".join(["Classes", *CLASS_NAMES]))
    assert load_modelnet40(folder).class_names == CLASS_NAMES


def replace(key, value):
    def spoil(shard):
        with h5py.File(shard, "a") as file:
            del file[key]
            if value is not None:
                file[key] = value

    return spoil


SPOILS = {
    "is missing": lambda shard: shard.unlink(),
    "cut off": lambda shard: shard.write_bytes(shard.read_bytes()[:-100]),
    "no HDF5 file": lambda shard: shard.write_text("<html>Not found</html>"),
    "has no key 'data'": replace("data", None),
    "has no key 'label'": replace("label", None),
    r"shape \[clouds, points, 3\]": replace("data", np.zeros((4, 3, 32))),
    "8 points a cloud, fewer than the 32": replace("data", np.zeros((4, 8, 3))),
    "cloud 0 has no finite point": replace("data", np.full((4, 32, 3), np.nan)),
    "but there are 4 clouds": replace("label", [0, 1]),
    "cloud 2 has label 2, but the labels run from 0 to 1": replace("label", [0, 1, 2, 0]),
    "has label -1": replace("label", [0, -1, 0, 0]),
    "has label 0.5": replace("label", [0, 0.5, 0, 0]),
    "must be an array of numbers": replace("label", ["a", "b", "a", "b"]),
}


@pytest.mark.parametrize("message", SPOILS)
def test_bad_shard_is_named(folder, message):
    SPOILS[message](folder / "ply_data_train1.h5")
    with pytest.raises(InputError, match=rf"ply_data_train1\.h5.*{message}"):
        load_modelnet40(folder)


def test_a_gap_in_unlisted_shards_is_noticed(folder):
    (folder / "train_files.txt").unlink()
    (folder / "ply_data_train0.h5").unlink()
    with pytest.raises(InputError, match=r"ply_data_train0\.h5 is missing"):
        load_modelnet40(folder)


def test_test_shards_stay_out_of_training(folder):
    (folder / "train_files.txt").write_text("ply_data_train0.h5\nply_data_test0.h5")
    with pytest.raises(InputError, match="both training and test"):
        load_modelnet40(folder)


def test_missing_data_names_the_expected_files(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match=r"ply_data_train0\.h5"):
            load_modelnet40(path)


def test_oversized_shard_is_refused_unread(folder):
    with h5py.File(folder / "ply_data_train1.h5", "w") as file:
        file.create_dataset("data", (hdf5.MOST_POINTS, 32, 3), np.float32, chunks=(1, 32, 3))
    with pytest.raises(InputError, match="past the limit"):
        load_modelnet40(folder)


def test_real_modelnet40(real_data):
    collection = load_modelnet40(real_data / "modelnet40_ply_hdf5_1024", 64)
    assert (len(collection.train), len(collection.test)) == (9843, 2468)
    assert collection.class_names == CLASS_NAMES
    assert np.linalg.norm(collection.test.points, axis=-1).max() < 1.01
