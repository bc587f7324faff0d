import numpy as np
from numpy.testing import assert_array_equal

from tfpoint.data import generate_shapes


def test_parts_are_labelled_within_their_category():
    shapes = generate_shapes(256, parts=True, train_per_class=3, test_per_class=1)
    assert shapes.part_counts == (3, 2, 2, 2)
    owners = np.repeat(np.arange(4), shapes.part_counts)
    assert_array_equal(owners[shapes.train.parts], shapes.train.labels[:, None].repeat(256, 1))
    assert_array_equal(np.unique(shapes.train.parts), np.arange(9))


def test_a_chair_has_its_legs_below_its_seat_below_its_back():
    chairs = generate_shapes(256, parts=True, train_per_class=1, test_per_class=1).train
    seat, legs, back = (chairs.points[0, chairs.parts[0] == part, 1].mean() for part in range(3))
    assert legs < seat < back
