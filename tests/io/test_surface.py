from dataclasses import replace

import numpy as np
import pytest

from tfpoint.io import Cloud

# Two triangles of areas 1 and 3, at heights 0 and 5, facing up and down.
XYZ = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 5], [0, 3, 5], [2, 0, 5]], float)
MESH = Cloud(
    XYZ,
    colors=(XYZ / 5).astype(np.float32),
    labels=np.array(["low"] * 3 + ["high"] * 3),
    faces=np.array([[0, 1, 2], [3, 4, 5]]),
)


def test_points_fall_by_area_and_carry_their_channels():
    points = MESH.surface(20000)
    high = points.xyz[:, 2] > 1
    assert high.sum() == 15000
    np.testing.assert_allclose(points.xyz[high].mean(axis=0), XYZ[3:].mean(axis=0), atol=0.03)
    np.testing.assert_array_equal(points.normals[:, 2], np.where(high, -1, 1))
    np.testing.assert_array_equal(points.labels, np.where(high, "high", "low"))
    np.testing.assert_allclose(points.colors, points.xyz / 5, atol=1e-6)


def test_the_order_of_faces_does_not_matter():
    reordered = replace(MESH, faces=MESH.faces[::-1])
    np.testing.assert_array_equal(reordered.surface(50).xyz, MESH.surface(50).xyz)


@pytest.mark.parametrize("damaged", [np.nan, 1e200])
def test_a_face_with_a_damaged_corner_is_left_out(damaged):
    broken = replace(MESH, xyz=np.vstack([XYZ[:5], [damaged] * 3]))
    assert (broken.surface(50).xyz[:, 2] == 0).all()


def test_without_area_the_cloud_is_itself():
    for cloud in Cloud(XYZ), Cloud(XYZ, faces=np.array([[0, 1, 1]])):
        assert cloud.surface(50) is cloud
