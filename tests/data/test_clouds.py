import numpy as np
import pytest
from clouds import sphere
from numpy.testing import assert_allclose, assert_array_equal

from tfpoint.data import from_clouds


def only_batch(*arguments, **options):
    [batch] = from_clouds(*arguments, **options).as_numpy_iterator()
    return batch


def test_any_size_gives_distinct_points(random):
    clouds = [sphere(random, 1, size)[0] for size in (9, 300, 20_000)]
    points, labels = only_batch(clouds, [0, 1, 2], num_points=256, shuffle=False)
    assert [len(np.unique(cloud, axis=0)) for cloud in points] == [256] * 3
    assert_array_equal(labels, [0, 1, 2])


def test_order_units_origin_and_bad_points_do_not_matter(random):
    cloud = random.normal(size=(500, 3))
    moved = np.r_[random.permutation(cloud) * 1000 + 5e6, [[np.nan, 0, 0]]]
    first, second = only_batch([cloud, moved], num_points=64)
    assert_array_equal(first, second)


def test_points_fill_the_unit_sphere_and_other_channels_stay(random):
    cloud = np.c_[random.normal(9, 4, (40, 3)), np.arange(40)]
    [points], [labels] = only_batch([cloud], [np.arange(40)], num_points=40)
    centred = cloud[:, :3] - cloud[:, :3].mean(0)
    assert_allclose(
        points[:, :3], centred[labels] / np.linalg.norm(centred, axis=1).max(), atol=1e-5
    )
    assert_array_equal(points[:, 3], labels)


@pytest.mark.parametrize(
    ("clouds", "labels", "message"),
    [
        ([], None, "one or more"),
        ([np.zeros((4, 3)), np.zeros((4, 6))], None, r"channels; received \[3, 6\]"),
        ([np.zeros((4, 2))], None, r"clouds\[0\] must be numbers of shape"),
        ([np.full((4, 3), np.nan)], None, "no finite point"),
        ([np.zeros((4, 3))], [0, 1], "as many as clouds"),
        ([np.zeros((4, 3))], [[0, 1]], "each of 4 points"),
    ],
)
def test_errors_name_the_cause(clouds, labels, message):
    with pytest.raises(ValueError, match=message):
        from_clouds(clouds, labels)
