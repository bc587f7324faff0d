import numpy as np
import pytest

from tfpoint import io

XYZ = [[1.5, 2.25, -3.0], [0.5, 4.0, 6.125]]


@pytest.mark.parametrize(
    "content",
    [
        "x,y,z,label\n1.5,2.25,-3,4\n0.5,4,6.125,12\n",
        "\ufeffX;Y;Z;Class\r\n1,5;2,25;-3;4\r\n;;;\r\n0,5;4;6,125;12\r\n\r\n",
        "Scan 7, north wing\n\nx,y,z,label,,\n1.5,2.25,-3,4,,\n0.5,4,6.125,12,\n",
        '"x","y","z","label"\n"1,5","2,25","-3","4"\n"0,5","4","6,125","12"\n',
        "Part\tZ (m)\tnote\tY (m)\tX (m)\n4\t-3\ta b\t2.25\t1.5\n12\t6.125\t\t4\t0.5",
        "//X Y Z scalar_Label\n2\n1.5 2.25 -3 4.000000\n0.5 4 6.125 12.000000\n",
        "# made by hand\n# x y z seg\n  1.5   2.25 -3 4\n# halfway\n.5 4 6125e-3 12\n",
        ",x,y,z,label\n0,1.5,2.25,-3,4\n1,0.5,4,6.125,12\n",
        "x,y,z,label\nm,m,m,\n1.5,2.25,-3,4\n0.5,4,6.125,12\n",
        "A title\n1.5, 2.25, -3, 4\n0.5, 4, 6.125, 12\n",
        "1,5 2,25 -3 4\r0,5 4 6,125 12\r",
        "sep=;\n;1,5;2,25;-3;4;\n;0,5;4;6,125;12;\n",
        "1\n1.5 2.25 -3 4\n1\n0.5 4 6.125 12\n",
    ],
)
def test_tables_as_people_save_them_read_alike(saved, content):
    cloud = io.read(saved("scan.CSV", content), labelled=True)
    assert cloud.xyz.tolist() == XYZ
    assert (cloud.labels.tolist(), cloud.labels.dtype) == ([4, 12], np.int64)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2 3\n\n4 5 6\n7 8", "2 values in line 4, where 3"),
        ("1 2 3\n4 five 6\n", "'five' in line 2"),
        ("1 two 3\n4 5 6\n", "'two' in line 1"),
        ("x,y,z\n#DIV/0!,2,3\n4,5,6\n", "'#DIV/0!' in line 2"),
        (",0,1,2\n0,0.5,0.1,0.2\n", "the columns' numbers"),
        ("x;y;z\n1.234;2,5;3\n", "mixes '2,5' and '1.234'"),
        ('x,y,z\n"1,234",2,3\n', "may group thousands"),
        ("1,5,2,5,3,5\n1,2,5,3\n", "line 2"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 names in its header, but rows of 6"),
        ("id,lat,lon,alt\n1,2,3,4\n", "needs columns named x, y and z"),
        ("x,y,label\n1,2,3\n", "needs columns named x, y and z"),
        ("x,y,z,X\n1,2,3,4\n", "two columns named 'X'"),
        ("1 2\n3 4\n", "has 2 columns"),
        ("x,y,z\n", "holds no points"),
        ("3\n1 2 3\n4 5 6\n", "declares 3 points and holds 2"),
        ("x,y,z\n1,2,3\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_or_ambiguous_table_is_refused(saved, refusal, content, cause):
    assert cause in refusal(saved("scan.txt", content))


@pytest.mark.parametrize(
    ("rest", "labelled", "channels"),
    [
        ("7", True, {"labels": 7}),
        ("0.25", False, {"intensity": 0.25}),
        ("wall", False, {"labels": "wall"}),
        ("0 0.6 0.8 7", True, {"normals": [0, 0.6, 0.8], "labels": 7}),
        ("0 0.6 0.8 0", False, {"normals": [0, 0.6, 0.8]}),
        ("255 0 51 7", True, {"colors": [1, 0, 0.2], "labels": 7}),
        ("-9 255 0 51", False, {"intensity": -9, "colors": [1, 0, 0.2]}),
        ("255 0 51 0 0.6 0.8", False, {"colors": [1, 0, 0.2], "normals": [0, 0.6, 0.8]}),
        ("0.5 0.25 0.25", False, {"colors": [0.5, 0.25, 0.25]}),
        ("1 1 0", False, {"colors": [1 / 255, 1 / 255, 0]}),
        ("9 255 0 51", False, {}),
        ("3.5 -2 8", False, {}),
    ],
)
def test_columns_without_names_are_taken_only_where_clear(saved, rest, labelled, channels):
    cloud = io.read(saved("scan.xyz", f"1 2 3 {rest}\n"), labelled=labelled)
    found = {k: v[0].tolist() for k, v in vars(cloud).items() if v is not None and k != "xyz"}
    assert found == {name: pytest.approx(value) for name, value in channels.items()}


def test_a_pts_file_has_intensity_before_its_colors(saved):
    cloud = io.read(saved("scan.pts", "1\n1 2 3 9 255 0 0\n"))
    assert (cloud.intensity.tolist(), cloud.colors.tolist()) == ([9], [[1, 0, 0]])


def test_missing_coordinates_keep_their_rows(saved):
    cloud = io.read(saved("scan.csv", "x,y,z\n1,,\nnan,inf,3\n4,5,\n7,8,9\n"))
    expected = [[1, np.nan, np.nan], [np.nan, np.inf, 3], [4, 5, np.nan], [7, 8, 9]]
    np.testing.assert_array_equal(cloud.xyz, expected)


def test_a_word_far_down_makes_all_labels_words(saved):
    cloud = io.read(saved("scan.csv", "x,y,z,label\n" + "1,2,3,7\n" * 99 + '1,2,3,"a, b"\n'))
    assert cloud.labels.tolist() == ["7"] * 99 + ["a, b"]


def test_labels_that_are_missing_or_fractional_matter_only_when_required(saved, refusal):
    assert "has no labels" in refusal(saved("bare.xyz", "1 2 3\n"), labelled=True)
    path = saved("scan.csv", "x,y,z,label\n1,2,3,1\n1,2,3,0.5\n")
    assert "0.5 at point 2" in refusal(path, labelled=True)
    assert io.read(path).labels is None


def test_a_side_file_gives_the_labels_and_leaves_the_last_column_alone(saved, refusal):
    path = saved("a.b.pts", "1 2 3 0 0 1\n4 5 6 0 1 0\n")
    assert io.side_files(path) == []
    side = saved("a.b.seg", "4\r\n12\r\n")
    cloud = io.read(path, labelled=True)
    assert (cloud.labels.tolist(), cloud.normals.shape) == ([4, 12], (2, 3))
    assert io.side_files(path) == [side]
    side.write_text("4\n")
    assert "a.b.seg has 1 labels" in refusal(path)
    saved("a.b.labels", "4\n12\n")
    assert "Keep one" in refusal(path)
