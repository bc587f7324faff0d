import csv

import laspy
import numpy as np
import pytest
from plyfile import PlyData

from tfpoint import io
from tfpoint.errors import InputError

XYZ = np.array([[500123.451, 5648349.895035, 1 / 3], [500100, 5648300, -2], [500111, 5648311, 7]])
CLOUD = io.Cloud(
    XYZ,
    normals=np.eye(3, dtype=np.float32),
    colors=np.float32([[255, 0, 51]] * 3) / 255,
    intensity=np.float32([-3, 0.1, 7e4]),
    labels=np.array(["old", "old", "older"]),
    faces=np.array([[0, 2, 1]]),
)
NUMBERS, CONFIDENCE = np.array([4, -1, 300]), np.float32([0.9, 0, 0.5])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for module in io.las, io.ply, io.tables:
        monkeypatch.setattr(module, "CHUNK", 2)


@pytest.mark.parametrize("suffix", io.OUTPUT_SUFFIXES)
@pytest.mark.parametrize("labels", [[4, -1, 300], [2**62 + 1, -1, 0], ["=1+1", "", 'Tür,\n"a";']])
def test_everything_reads_back(tmp_path, suffix, labels):
    target = tmp_path / "new" / f"out{suffix}"
    io.write_labels("scan.xyz", CLOUD, np.array(labels), CONFIDENCE, target)
    cloud = io.read(target)
    assert cloud.labels.tolist() == labels
    np.testing.assert_allclose(cloud.xyz, XYZ, rtol=0, atol=1e-8 if "la" in suffix else 0)
    for channel in "normals", "colors", "intensity":
        np.testing.assert_array_equal(getattr(cloud, channel), getattr(CLOUD, channel))
    assert list(target.parent.iterdir()) == [target]


def test_another_reader_finds_the_faces_and_the_confidence(tmp_path):
    io.write_labels(None, CLOUD, NUMBERS, CONFIDENCE, tmp_path / "out.ply")
    written = PlyData.read(tmp_path / "out.ply")
    assert written["face"]["vertex_indices"][0].tolist() == [0, 2, 1]
    np.testing.assert_array_equal(written["vertex"]["confidence"], CONFIDENCE)


def test_words_stay_text_in_a_spreadsheet(tmp_path):
    labels = np.array(["=1+1", "<script>", "'@a"])
    io.write_labels(None, CLOUD, labels, CONFIDENCE, tmp_path / "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["label"] for row in rows] == ["'=1+1", "<script>", "''@a"]
    np.testing.assert_array_equal(io.read(tmp_path / "out.csv").labels, labels)


@pytest.mark.parametrize("suffix", io.OUTPUT_SUFFIXES)
def test_a_dropped_point_keeps_its_row(tmp_path, suffix):
    target, xyz = tmp_path / f"out{suffix}", XYZ * [[1], [np.nan], [1]]
    io.write_labels(None, io.Cloud(xyz), NUMBERS, CONFIDENCE, target)
    assert io.read(target).labels.tolist() == [4, -1, 300]
    if "la" in suffix:
        assert list(laspy.read(target).withheld) == [0, 1, 0]
    else:
        np.testing.assert_array_equal(io.read(target).xyz, xyz)


def test_a_second_prediction_replaces_the_first_and_keeps_the_rest(tmp_path):
    survey = laspy.create(point_format=6, file_version="1.4")
    survey.add_extra_dim(laspy.ExtraBytesParams("label", "u2"))
    survey.X, survey.label = np.array([1, 2, 3]), np.array([7, 8, 9])
    survey.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("mine", 1, "", b"kept")])
    paths = [tmp_path / name for name in ("0.las", "1.laz", "2.las")]
    survey.write(paths[0])
    io.write_labels(paths[0], io.read(paths[0]), np.array(list("aba")), CONFIDENCE, paths[1])
    io.write_labels(paths[1], io.read(paths[1]), NUMBERS, CONFIDENCE, paths[2])
    assert io.read(paths[1]).labels.tolist() == list("aba")
    assert io.read(paths[2]).labels.tolist() == [4, -1, 300]
    last = laspy.read(paths[2])
    assert (last.label.tolist(), last.evlrs[0].record_data) == ([7, 8, 9], b"kept")


def test_nothing_is_overwritten(saved):
    source = saved("scan.csv", "1,2,3\n")
    with pytest.raises(InputError, match=r"scan\.csv already exists"):
        io.write_labels(source, CLOUD, NUMBERS, CONFIDENCE, source)
    assert source.read_text() == "1,2,3\n"


def test_a_failure_leaves_no_file(tmp_path, monkeypatch):
    def fill_the_disk(file, *_):
        file.write(b"ply")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(io.ply, "write", fill_the_disk)
    for name, cause in ("out.ply", "No space left"), ("out.stl", "must end in one of"):
        with pytest.raises(InputError, match=cause):
            io.write_labels(None, CLOUD, NUMBERS, CONFIDENCE, tmp_path / name)
    assert not list(tmp_path.iterdir())
