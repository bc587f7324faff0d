import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from releases import LABELS, replace_key, unit_sphere, write_shapenet_hdf5, write_shapenet_text

from tfpoint.data import load
from tfpoint.data.splits import NO_PART
from tfpoint.errors import InputError

pytestmark = pytest.mark.usefixtures("data_cache")


@pytest.fixture
def shards(tmp_path):
    return write_shapenet_hdf5(tmp_path / "hdf5_data")


@pytest.fixture
def bare(tmp_path):
    return write_shapenet_text(tmp_path / "v0", normals=False)


@pytest.fixture
def with_normals(tmp_path):
    return write_shapenet_text(tmp_path / "v0_normal", normals=True)


@pytest.mark.parametrize("release", ["shards", "bare", "with_normals"])
def test_every_release_gives_global_labels_and_trains_on_validation_too(request, release):
    collection = load(request.getfixturevalue(release), num_points=4, task="segmentation")
    assert collection.train.labels.tolist() == LABELS * 2
    assert collection.test.parts[:, :3].tolist() == [[0, 1, 0], [12, 13, 12], [36, 37, 36]]
    assert (collection.num_points, collection.test.points.shape[1] >= 12) == (4, True)
    assert (collection.benchmark, sum(collection.part_counts)) == ("shapenetpart", 50)
    assert collection.class_names[4] == "Chair"
    assert "3 of the 16 categories" in collection.departures


def test_shards_need_no_text_files(shards):
    for path in shards.glob("*.txt"):
        path.unlink()
    assert load(shards).train.parts.shape == (6, 16)


def test_stored_labels_are_lines_of_the_category_list(shards):
    (shards / "all_object_categories.txt").write_text('Airplane,2691156\n"03001627" Chair\n3797390')
    for shard in shards.glob("*.h5"):
        replace_key(shard, "label", [0, 1, 2])
    assert load(shards).test.labels.tolist() == LABELS


def test_points_that_are_not_finite_move_to_the_end(shards):
    with h5py.File(shards / "ply_data_test0.h5", "a") as file:
        file["data"][1, 0, 2] = np.inf
        rest = file["data"][1, 1:]
    test = load(shards).test
    assert_array_equal(test.points[1], [*rest, [np.nan] * 3])
    assert test.parts[1, [0, 14, 15]].tolist() == [13, 13, NO_PART]


def test_short_shapes_end_in_nan(with_normals):
    collection = load(with_normals, normals=None)
    rows = np.loadtxt(with_normals / "02691156" / "test.txt")
    expected = np.c_[unit_sphere(rows[:, :3]), rows[:, 3:6]]
    assert collection.has_normals
    assert_allclose(collection.test.points[0], [*expected, *[[np.nan] * 6] * 2], 1e-6)
    assert_array_equal(collection.test.parts == NO_PART, np.isnan(collection.test.points[..., 0]))


@pytest.mark.parametrize("release", ["shards", "bare"])
def test_absent_normals_name_the_release_that_has_them(request, release):
    with pytest.raises(InputError, match=r"Normals were asked for.*'_normal' release"):
        load(request.getfixturevalue(release), normals=True)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("pid", np.zeros((3, 16)), "cloud 1 has part label 0, outside its category.*12 to 15"),
        ("pid", np.full((3, 16), 0.5), "cloud 0 has part label 0.5"),
        ("pid", np.zeros((3, 8)), "'pid' has shape"),
        ("pid", None, "has no key 'pid'"),
        ("data", np.zeros((3, 8, 3)), "holds 8 points a cloud, but ply_data_train0.h5 16"),
    ],
)
def test_bad_shard_is_named(shards, key, value, message):
    replace_key(shards / "ply_data_val0.h5", key, value)
    with pytest.raises(InputError, match=rf"ply_data_val0\.h5.*{message}"):
        load(shards)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("03797390/points_label/val.seg", "3\n" * 12, "part label 3, outside.*from 1 to 2"),
        ("03797390/points_label/val.seg", "0\n" * 12, "part label 0, outside"),
        ("03797390/points_label/val.seg", "1\n" * 7, "has 7 labels, but .* has 12 points"),
        ("03797390/points_label/val.seg", None, "is missing"),
        ("03797390/points/val.pts", "1 2 3\n1 2", "row 2 is '1 2'"),
        ("synsetoffset2category.txt", "Boat 04530566", "expected one of ShapeNet Part's"),
        ("train_test_split/shuffled_val_file_list.json", '["shape_d', "is cut off"),
        ("train_test_split/shuffled_val_file_list.json", '{"a": 1}', "expected a list"),
        ("train_test_split/shuffled_val_file_list.json", None, "is missing"),
    ],
)
def test_bad_text_file_is_named_and_nothing_is_cached(bare, data_cache, name, content, message):
    (bare / name).unlink()
    if content:
        (bare / name).write_text(content)
    with pytest.raises(InputError, match=rf"{name}.*{message}"):
        load(bare)
    assert not list(data_cache.rglob("*.npy"))


def test_a_cut_category_list_selects_categories(with_normals):
    (with_normals / "synsetoffset2category.txt").write_text("Chair\t03001627\n")
    assert load(with_normals).train.labels.tolist() == [4, 4]


def test_a_rare_missing_training_shape_is_left_out_with_a_warning(with_normals, caplog):
    listing = with_normals / "train_test_split" / "shuffled_train_file_list.json"
    listing.write_text(json.dumps(["shape_data/03001627/val"] * 500 + ["shape_data/03001627/gone"]))
    assert len(load(with_normals).train) == 3
    assert "gone.txt is missing" in caplog.text


def test_real_releases_agree(real_data):
    whole = load(real_data / "shapenet_part_hdf5_1024")
    assert (len(whole.train), len(whole.test)) == (7249, 2874)
    assert "7,249 training shapes, not 14,007" in whole.departures
    few = load(real_data / "shapenet_part_text")
    assert (len(few.train), len(few.test), few.num_points) == (12, 6, 1024)
    # Both lists start with the same chair, of which the shards hold a sample.
    shares = [
        np.bincount(parts[parts != NO_PART], minlength=50) / np.sum(parts != NO_PART)
        for parts in (whole.test.parts[0], few.test.parts[0])
    ]
    assert_allclose(*shares, atol=0.04)
