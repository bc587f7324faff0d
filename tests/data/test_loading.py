import pytest
from releases import write_shapenet_hdf5
from support import write_modelnet

from tfpoint.data import load
from tfpoint.errors import InputError

pytestmark = pytest.mark.usefixtures("data_cache")


def test_the_folder_above_a_release_will_do(tmp_path):
    write_modelnet(tmp_path / "release")
    assert load(tmp_path).name == "release"


def test_several_releases_are_listed(tmp_path):
    first, second = write_modelnet(tmp_path / "a"), write_shapenet_hdf5(tmp_path / "b")
    with pytest.raises(InputError, match="holds 2 data sets") as error:
        load(tmp_path)
    assert str(error.value).endswith(f"{first}, {second}")


def test_a_release_named_like_a_benchmark_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_modelnet(tmp_path / "ModelNet40")
    assert len(load("ModelNet40").train) == 12


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        (".", "is in no known layout"),
        ("notes.txt", "is in no known layout"),
        ("modelnet", "does not exist"),
        ("~nobody-at-all/data", "does not exist"),
        ("", "is empty"),
    ],
)
def test_unknown_data_names_what_is_expected(tmp_path, monkeypatch, name, problem):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=rf"{problem}.*modelnet40.*ply_data_train0\.h5"):
        load(name)


def test_the_wrong_task_is_refused_before_reading_or_downloading(tmp_path):
    parts = write_shapenet_hdf5(tmp_path / "parts")
    (parts / "ply_data_train0.h5").write_text("unread")
    for source in (parts, "ShapeNetPart"):
        with pytest.raises(InputError, match=r"segmentation, not classification.*train_seg\.py"):
            load(source, task="classification")
    for source in (write_modelnet(tmp_path / "classes"), "modelnet40", "scanobjectnn"):
        with pytest.raises(InputError, match=r"train_cls\.py"):
            load(source, task="segmentation")


@pytest.mark.parametrize("bad", [{"num_points": 0}, {"task": "detection"}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        load("modelnet40", **bad)
