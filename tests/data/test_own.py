import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from own_files import OFFSET, shape, write_classes, write_labelled, write_table

from tfpoint import data, io
from tfpoint.errors import InputError

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def folder(tmp_path):
    return write_classes(tmp_path / "parts")


def extents(split):
    points = split.points[:][..., :3]
    return np.nanmax(points, axis=1) - np.nanmin(points, axis=1)


def test_folders_get_a_stratified_split_and_turn_y_up(folder):
    (folder / "tower" / "README.txt").write_text("Scanned in May.")
    (folder / "tower" / "._0.csv").write_bytes(b"\0\5")
    found = data.load(folder)
    assert (found.class_names, found.up_axis, found.num_points) == (("plate", "tower"), "z", 80)
    assert (found.train.label_counts(2).tolist(), found.test.label_counts(2).tolist()) == (
        [8, 8],
        [2, 2],
    )
    assert_array_equal(extents(found.train).argmax(axis=1) == 1, found.train.labels == 1)
    assert set(extents(data.load(folder, up_axis="y").train).argmax(axis=1)) == {0, 1, 2}


def test_copies_of_a_cloud_stay_on_one_side_of_the_split(folder):
    for file in list(folder.rglob("*.csv")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    found = data.load(folder)
    assert len({name.replace(" copy", "") for name in found.test_names}) * 2 == len(found.test)


@pytest.mark.parametrize("layout", ["{split}/{name}", "{name}/{split}"])
@pytest.mark.parametrize("held", ["Test", "val"])
def test_a_given_split_is_kept(tmp_path, random, layout, held):
    for name in ("plate", "tower"):
        for number, split in enumerate(["train", "train", held]):
            write_table(
                tmp_path / layout.format(split=split, name=name) / f"{number}.csv",
                shape(name, random),
            )
    found = data.load(tmp_path)
    assert (found.class_names, len(found.train)) == (("plate", "tower"), 4)
    assert [held in name for name in found.test_names] == [True, True]


def test_any_sizes_make_full_batches(folder, random):
    for size in (5, 300, 20_000):
        np.save(folder / "tower" / f"{size}.npy", shape("tower", random, size))
    found = data.load(folder)
    for split in found.train, found.test:
        for make in data.training_batches, data.evaluation_batches:
            [(points, _)] = make(split, 32, num_points=found.num_points)
            assert points.shape == (len(split), 512, 3)
            assert np.linalg.norm(points, axis=-1).max() < 1.001


def test_files_are_read_once_until_they_change(folder, monkeypatch, random):
    data.load(folder)
    read, calls = io.read, []
    monkeypatch.setattr(
        io, "read", lambda path, **options: calls.append(path) or read(path, **options)
    )
    data.load(folder, up_axis="y", keep_scale=True)
    assert not calls
    write_table(folder / "tower" / "0.csv", shape("tower", random, 90))
    assert data.load(folder).num_points == 90


def test_all_unreadable_files_are_listed(folder):
    (folder / "plate" / "empty.ply").touch()
    write_table(folder / "tower" / "void.csv", np.full((3, 3), np.nan))
    for _ in range(2):
        with pytest.raises(InputError, match=r"(?s)empty\.ply.*void\.csv.*2 of 22 clouds"):
            data.load(folder)


def test_features_are_ordered_turned_and_scaled(tmp_path, random):
    for name in ("a", "b"):
        for number in range(3):
            extra = np.tile([4000 if name == "a" else 1000, 255, 0, 0, 0, 0, 1], (80, 1))
            points = np.hstack([shape("tower", random), extra])
            write_table(
                tmp_path / name / f"{number}.csv",
                points,
                header="x,y,z,intensity,red,green,blue,nx,ny,nz",
            )
    found = data.load(tmp_path, features=["intensity", "colors", "normals"], keep_scale=True)
    assert_allclose(found.train.points[-1][0, 3:], [0, 1, 0, 1, 0, 0, 0.25, np.log(400)], atol=0.2)


def test_missing_features_name_the_file(folder):
    with pytest.raises(InputError, match=r"plate/0\.csv is missing normals"):
        data.load(folder, features=["normals"])


@pytest.mark.parametrize("values", [(14, 4, 12), ("roof", "floor", "wall")])
def test_labels_may_be_any_values_and_one_may_be_ignored(tmp_path, values):
    folder = write_labelled(tmp_path / "scans", values)
    found = data.load(folder, task="segmentation", ignore_labels=[values[2]])
    assert (found.class_names, found.part_counts) == ((str(values[1]), str(values[0])), None)
    heights, parts = found.train.points[0][:, 1], found.train.parts[0]
    assert_array_equal(parts[heights.argsort()], np.repeat([1, 0, -1], 40))


def test_a_label_that_training_lacks_names_the_file_and_the_value(tmp_path):
    write_labelled(tmp_path / "scans" / "train", count=3)
    write_labelled(tmp_path / "scans" / "test", (4, 9, 14), count=1)
    with pytest.raises(InputError, match=r"test/0\.csv has the label 9"):
        data.load(tmp_path / "scans", task="segmentation")


def write_archive(path, **arrays):
    if path.suffix == ".npz":
        return np.savez(path, **arrays)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return None


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_archives_alone_or_in_pairs(tmp_path, random, suffix):
    def arrays(count):
        points = random.normal(size=(count, 30, 3)) + OFFSET
        normals, labels = (
            np.broadcast_to([0, 0, 79.0], points.shape),
            np.resize([12, 4], (count, 1)),
        )
        return {
            "data": points,
            "label": labels,
            "normal": normals,
            "pid": np.resize([7, 9], (count, 30)),
        }

    write_archive(tmp_path / f"trainset{suffix}", **arrays(10))
    alone = data.load(tmp_path / f"trainset{suffix}", normals=True)
    assert (alone.class_names, len(alone.train), len(alone.test)) == (("4", "12"), 8, 2)
    assert_allclose(alone.train.points[0][0, 3:], [0, 1, 0], atol=1e-6)
    write_archive(tmp_path / f"testset{suffix}", **arrays(4))
    for source in tmp_path, tmp_path / f"trainset{suffix}":
        pair = data.load(source, task="segmentation")
        assert (pair.class_names, len(pair.train), len(pair.test)) == (("7", "9"), 10, 4)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"data": np.zeros((4, 9, 3))}, "no key 'label'"),
        ({"data": np.zeros((4, 3, 9)), "label": np.arange(4)}, r"\[clouds, points, 3\]"),
        ({"data": np.zeros((4, 9, 3)), "label": np.arange(3)}, "'label' has shape"),
        ({"data": np.zeros((4, 9, 3)), "label": np.arange(4) / 2}, "0.5, which is no whole"),
        ({"data": np.zeros((4, 9, 3)), "label": np.array([{}] * 4)}, "Object arrays"),
    ],
)
def test_bad_archives_name_the_cause(tmp_path, arrays, cause):
    write_archive(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        data.load(tmp_path / "set.npz")


def test_folders_that_cannot_train_name_the_cause(folder):
    with pytest.raises(InputError, match="no class folders"):
        data.load(folder / "tower")
    with pytest.raises(InputError, match=r"no cloud in .* has that label"):
        data.load(folder, ignore_labels=["towre"])
    with pytest.raises(InputError, match="has 1: plate"):
        data.load(folder, ignore_labels=["tower"])


def test_a_cloud_in_another_format_is_still_a_copy(folder):
    for file in list(folder.rglob("*.csv")):
        np.save(file.with_name(f"{file.stem}-copy"), np.float32(io.read(file).xyz - OFFSET))
    names = [name.replace("-copy.npy", ".csv") for name in data.load(folder).test_names]
    assert len(set(names)) * 2 == len(names)


def test_a_meshs_side_of_the_split_does_not_depend_on_the_points(tmp_path, random):
    for number in range(10):
        corners = "".join("v {} {} {}\n".format(*corner) for corner in random.random((4, 3)))
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        (tmp_path / "ab"[number % 2] / f"{number}.obj").write_text(corners + "f 1 2 3\nf 1 2 4\n")
    assert data.load(tmp_path).fingerprints == data.load(tmp_path, num_points=1024).fingerprints


@pytest.mark.parametrize("splits", [[""], ["train", "test"]])
def test_train_may_be_a_class_and_runs_are_no_data(tmp_path, splits):
    for seed, split in enumerate(splits):
        write_classes(tmp_path / split, ("car", "train"), count=3, seed=seed)
    (tmp_path / "runs" / "first").mkdir(parents=True)
    for name in ("config.json", "model.keras", "history.csv"):
        (tmp_path / "runs" / "first" / name).touch()
    found = data.load(tmp_path)
    assert (found.class_names, len(found.train) + len(found.test)) == (
        ("car", "train"),
        6 * len(splits),
    )


def test_a_test_split_with_no_label_is_refused_at_once(tmp_path):
    write_labelled(tmp_path / "train", count=2)
    write_labelled(tmp_path / "test", (4, 4, 4), count=1)
    with pytest.raises(InputError, match="nothing to test on"):
        data.load(tmp_path, task="segmentation", ignore_labels=[4])
