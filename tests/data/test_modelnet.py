import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from releases import replace_key, unit_sphere, write_modelnet_text
from support import write_modelnet

from tfpoint.data import load
from tfpoint.data.modelnet import CLASS_NAMES
from tfpoint.errors import InputError

pytestmark = pytest.mark.usefixtures("data_cache")


@pytest.fixture
def folder(tmp_path):
    return write_modelnet(tmp_path / "modelnet")


def test_reads_a_prefix_of_every_shard(folder):
    collection = load(folder, num_points=20)
    assert collection.class_names == ("flat", "round")
    assert (collection.train.points.shape, collection.test.labels.shape) == ((12, 20, 3), (10,))
    with h5py.File(folder / "ply_data_train1.h5") as file:
        assert_array_equal(collection.train.points[8:], file["data"][:, :20], strict=True)
    assert load(folder).train.points.shape[1] == 32


def test_needs_no_text_files(folder):
    for path in folder.glob("*.txt"):
        path.unlink()
    collection = load(folder)
    assert (len(collection.train), collection.class_names) == (12, ("0", "1"))


def test_text_files_as_windows_saves_them(folder):
    for path in folder.glob("*.txt"):
        text = path.read_text().replace("/", "\\").replace("\n", " \r\n\r\n")
        path.write_bytes(text.encode("utf-8-sig"))
    collection = load(folder)
    assert (len(collection.train), collection.class_names) == (12, ("flat", "round"))


def test_a_title_does_not_shift_the_names(folder):
    (folder / "shape_names.txt").write_text("\n".join(["Classes", *CLASS_NAMES]))
    assert load(folder).class_names == CLASS_NAMES


def replace(key, value):
    return lambda shard: replace_key(shard, key, value)


def announce_without_writing(shard):
    replace_key(shard, "data", None)
    with h5py.File(shard, "a") as file:
        file.create_dataset("data", (4, 32, 3), np.float32, chunks=(1, 32, 3))[0] = 1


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
    "some of 'data' was never written": announce_without_writing,
    "has label -1": replace("label", [0, -1, 0, 0]),
    "has label 0.5": replace("label", [0, 0.5, 0, 0]),
    "must be an array of numbers": replace("label", ["a", "b", "a", "b"]),
}


@pytest.mark.parametrize("message", SPOILS)
def test_bad_shard_is_named(folder, message):
    SPOILS[message](folder / "ply_data_train1.h5")
    with pytest.raises(InputError, match=rf"ply_data_train1\.h5.*{message}"):
        load(folder)


def test_a_gap_in_unlisted_shards_is_noticed(folder):
    (folder / "train_files.txt").unlink()
    (folder / "ply_data_train0.h5").unlink()
    with pytest.raises(InputError, match=r"ply_data_train0\.h5 is missing"):
        load(folder)


def test_test_shards_stay_out_of_training(folder):
    (folder / "train_files.txt").write_text("ply_data_train0.h5\nply_data_test0.h5")
    with pytest.raises(InputError, match="both training and test"):
        load(folder)


def test_normals_are_required_left_out_or_taken_if_present(folder):
    with pytest.raises(InputError, match=r"Normals were asked for.*train0\.h5 has no key 'normal'"):
        load(folder, normals=True)
    assert not load(folder, normals=None).has_normals
    for shard in folder.glob("*.h5"):
        with h5py.File(shard, "a") as file:
            file["normal"] = -file["data"][()]
    assert load(folder).train.points.shape[2] == 3
    for normals in (True, None):
        collection = load(folder, num_points=20, normals=normals)
        assert collection.has_normals
        assert_array_equal(collection.test.points[..., 3:], -collection.test.points[..., :3])


def test_only_the_benchmarks_classes_make_the_benchmark(folder, tmp_path):
    assert (load(folder).benchmark, load(folder).departures) == (None, ())
    (folder / "shape_names.txt").unlink()
    assert load(folder).class_names == ("0", "1")
    assert load(folder).benchmark is None
    copy = load(write_modelnet(tmp_path / "copy", CLASS_NAMES))
    assert copy.benchmark == "modelnet40"
    assert "10 test shapes, not 2,468" in copy.departures


@pytest.fixture
def text_release(tmp_path):
    return write_modelnet_text(tmp_path / "modelnet40_normal_resampled")


def test_text_release_gives_its_first_rows_on_the_unit_sphere(text_release):
    collection = load(text_release, num_points=8, normals=True)
    rows = np.loadtxt(text_release / "tv_stand" / "tv_stand_0003.txt", delimiter=",")[:8]
    assert collection.class_names == ("flower_pot", "tv_stand")
    assert collection.train.labels.tolist() == [0, 0, 1, 1]
    assert_allclose(collection.test.points[1], np.c_[unit_sphere(rows[:, :3]), rows[:, 3:]], 1e-6)
    assert load(text_release).test.points.shape == (2, 12, 3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[:5], "holds 5 points, fewer than the 12"),
        (lambda rows: [*rows[:3], "0.1,0."], r"row 4 is '0\.1,0\.'.*'x,y,z,nx,ny,nz'"),
        (lambda rows: ["1,2,3"] * 12, "row 1 is '1,2,3'"),
        (lambda rows: [], "is empty"),
    ],
)
def test_bad_table_is_named(text_release, spoil, message):
    table = text_release / "flower_pot" / "flower_pot_0001.txt"
    table.write_text("\n".join(spoil(table.read_text().split())))
    with pytest.raises(InputError, match=rf"flower_pot_0001\.txt.*{message}"):
        load(text_release)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sofa_0001", "names 'sofa_0001'; expected a known class"),
        ("tv_stand_0009", r"tv_stand_0009\.txt is missing"),
        ("tv_stand_0001", "both training and test"),
    ],
)
def test_bad_list_of_shapes(text_release, line, message):
    (text_release / "modelnet40_test.txt").write_text(line)
    with pytest.raises(InputError, match=message):
        load(text_release)


def test_real_modelnet40(real_data):
    collection = load(real_data / "modelnet40_ply_hdf5_1024", num_points=64)
    assert (len(collection.train), len(collection.test)) == (9843, 2468)
    assert collection.class_names == CLASS_NAMES
    assert np.linalg.norm(collection.test.points, axis=-1).max() < 1.01
    assert collection.benchmark == "modelnet40"
    assert "1,024 stored points a shape, not 2,048" in collection.departures
