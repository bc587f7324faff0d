import json

import laspy
import numpy as np
import pytest

from tfpoint import io

WITH_NORMALS = ("normals", "diamond_structured")
WITH_COLORS = ("colour", "rgb", "organised", "count_line", "1_2", "autzen", "structured", "knot")


def test_every_file_matches_its_manifest(real_data):
    entries = json.loads((real_data / "files/MANIFEST.json").read_text())["files"]
    assert len(entries) == 30
    found = io.find_files(real_data / "files")
    assert [path.name for path in found] == sorted(entry["file"] for entry in entries)
    for entry in entries:
        name = entry["file"]
        cloud = io.read(real_data / "files" / name)
        count = entry.get("vertices", entry.get("stored_points"))
        finite = cloud.xyz[np.isfinite(cloud.xyz).all(axis=1)]
        assert (cloud.xyz.shape, cloud.xyz.dtype) == ((count, 3), np.float64), name
        assert len(finite) == entry.get("finite_points", count), name
        assert (None if cloud.faces is None else len(cloud.faces)) == entry.get("triangles"), name
        # The manifest holds float32's rounding of the text that PLY and PCD declare as float.
        tolerance = 1e-7 if name.endswith((".ply", ".pcd")) else 1e-11
        box = [finite.min(axis=0), finite.max(axis=0)]
        expected = [entry["bbox_min"], entry["bbox_max"]]
        np.testing.assert_allclose(box, expected, rtol=tolerance, err_msg=name)
        assert (cloud.normals is not None) == any(word in name for word in WITH_NORMALS), name
        assert (cloud.colors is not None) == any(word in name for word in WITH_COLORS), name


def test_a_binary_or_counted_file_that_is_cut_in_half_is_refused(real_data, saved, refusal):
    for path in io.find_files(real_data / "files"):
        if path.suffix not in (".xyz", ".txt", ".csv", ".obj"):
            content = path.read_bytes()
            assert refusal(saved(path.name, content[: len(content) // 2]))


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("airborne_1_2.las", ".laz"), ("airborne_1_4.las", ".las"), ("autzen_trim.laz", ".las")],
)
def test_a_survey_keeps_its_header_and_every_field(real_data, tmp_path, name, suffix):
    source, target = real_data / "files" / name, tmp_path / f"out{suffix}"
    cloud = io.read(source)
    labels = np.arange(len(cloud.xyz)) - 1
    io.write_labels(source, cloud, labels, np.ones(len(labels)), target)

    def records(las):
        return [(v.user_id, v.record_id, v.record_data_bytes()) for v in las.header.vlrs]

    before, after = laspy.read(source), laspy.read(target)
    for field in before.points.array.dtype.names:
        np.testing.assert_array_equal(after.points.array[field], before.points.array[field])
    for field in "version", "scales", "offsets", "system_identifier", "uuid":
        np.testing.assert_array_equal(getattr(after.header, field), getattr(before.header, field))
    assert set(records(before)) <= set(records(after))
    np.testing.assert_array_equal(io.read(target).labels, labels)
