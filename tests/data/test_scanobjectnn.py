import h5py
import pytest
from numpy.testing import assert_allclose
from releases import unit_sphere, write_scanobjectnn

from tfpoint.data import load
from tfpoint.errors import InputError

HARDEST = "objectdataset_augmentedrot_scale75"


@pytest.mark.parametrize(
    ("folder", "stem", "benchmark", "repeats"),
    [
        ("main_split_nobg", "objectdataset", "scanobjectnn-obj_only", False),
        ("main_split", "objectdataset", "scanobjectnn-obj_bg", False),
        ("main_split", HARDEST, "scanobjectnn-pb_t50_rs", True),
        ("main_split_nobg", HARDEST, None, True),
        ("split1", "objectdataset", None, False),
    ],
)
def test_folder_and_stem_tell_the_variant(tmp_path, folder, stem, benchmark, repeats):
    training = write_scanobjectnn(tmp_path / "h5_files" / folder, stem)
    for source in (training, training.with_name(f"test_{stem}.h5"), training.parent, tmp_path):
        collection = load(source)
        assert (collection.benchmark, collection.repeats_objects) == (benchmark, repeats)
        assert (len(collection.train), len(collection.test)) == (15, 4)


def test_clouds_are_a_prefix_on_the_unit_sphere(tmp_path):
    training = write_scanobjectnn(tmp_path / "main_split")
    collection = load(training, num_points=10)
    with h5py.File(training) as file:
        assert_allclose(collection.train.points[3], unit_sphere(file["data"][3, :10]), atol=1e-6)
    assert collection.class_names[collection.train.labels[10]] == "bed"
    assert "4 test shapes, not 581" in collection.departures


def test_several_variants_are_listed(tmp_path):
    paths = [write_scanobjectnn(tmp_path / "main_split", s) for s in ("objectdataset", HARDEST)]
    with pytest.raises(InputError, match="holds 2 data sets"):
        load(tmp_path / "main_split")
    paths.append(write_scanobjectnn(tmp_path / "main_split_nobg"))
    with pytest.raises(InputError, match="holds 3 data sets") as error:
        load(tmp_path)
    assert all(str(path) in str(error.value) for path in paths)


def test_what_is_absent_is_named(tmp_path):
    training = write_scanobjectnn(tmp_path)
    with pytest.raises(InputError, match="Normals were asked for, but ScanObjectNN has none"):
        load(training, normals=True)
    training.unlink()
    with pytest.raises(InputError, match=r"training_objectdataset\.h5 is missing"):
        load(tmp_path)


def test_its_name_leads_to_the_form():
    with pytest.raises(InputError, match=r"form, at https://hkust-vgd\.github\.io/scanobjectnn/"):
        load("ScanObjectNN")
