"""The way from a raw cloud to a label, around models whose right answers are known."""

import keras
import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from own_files import OFFSET, shape, write_table
from support import assert_one_line

import tfpoint
from tfpoint.description import Channels, Description
from tfpoint.errors import InputError
from tfpoint.inference import Predictor

CUBE = "OFF\n8 6 0\n" + "".join(f"{x} {y} {z}\n" for x in (0, 1) for y in (0, 1) for z in (0, 4))
CUBE += "4 0 1 3 2\n4 4 6 7 5\n4 0 4 5 1\n4 2 3 7 6\n4 0 2 6 4\n4 1 5 7 3\n"


def linear(x, kernel):
    layer = keras.layers.Dense(len(kernel[0]), use_bias=False)
    y = layer(x)
    layer.set_weights([np.array(kernel)])
    return y


def tallness(columns=3, up=2):
    """Logits for flat and tall, from the cloud's spread along the axis `up`."""
    points, kernel = keras.Input((None, columns)), np.zeros((columns, 2))
    kernel[:3, 0], kernel[up] = 4, (0, 20)
    return keras.Model(points, linear(keras.ops.mean(keras.ops.square(points), axis=1), kernel))


def halves():
    """Logits for the lower and the upper half along Z."""
    points = keras.Input((None, 3))
    return keras.Model(points, linear(points, [[0, 0], [0, 0], [-30, 30]]))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    tfpoint.save(tallness(), folder / "classes", class_names=["=1+1", "tall"], num_points=64)
    tfpoint.save(halves(), folder / "parts", class_names=[12, 4], num_points=256)
    return folder


@pytest.fixture(scope="module")
def classifier(runs):
    return tfpoint.load(runs / "classes")


@pytest.fixture(scope="module")
def segmenter(runs):
    return tfpoint.load(runs / "parts")


def test_files_arrays_lists_and_folders(classifier, random, tmp_path):
    tower, plate = shape("tower", random, 500), shape("plate", random, 5)
    files = [write_table(tmp_path / f"{n}.csv", cloud) for n, cloud in enumerate([tower, plate])]
    result = classifier.predict(files[0])
    assert (result.label, result.name, result.file, result.up_axis) == (1, "tall", files[0], "z")
    assert_allclose(result.probabilities.sum(), 1, rtol=1e-6)
    moved = random.permutation((tower - OFFSET) / 1000)
    for same in (tower, tower.tolist(), moved, np.hstack([tower, tower])):
        assert_allclose(classifier.predict(same).probabilities, result.probabilities, atol=1e-3)
    assert_allclose(
        classifier.predict([plate, tower])[1].probability, result.probability, rtol=1e-6
    )
    for several in (
        files,
        tmp_path,
        [tower, str(files[1])],
        np.stack([tower, plate.repeat(100, 0)]),
    ):
        assert [result.label for result in classifier.predict(several)] == [1, 0]
    assert classifier.predict([]) == []


@pytest.mark.parametrize(("up_axis", "columns"), [("x", [2, 0, 1]), ("Y", [1, 2, 0])])
def test_up_axis_turns_the_cloud(classifier, random, up_axis, columns):
    lying = shape("tower", random)[:, columns]
    assert [classifier.predict(lying, up_axis=axis).label for axis in (None, up_axis)] == [0, 1]


def test_after_a_benchmark_the_surer_axis_wins(random):
    description = Description(
        "classification", ("flat", "tall"), None, 64, Channels(), None, logits=True
    )
    tower = shape("tower", random)
    results = Predictor(tallness(up=1), description).predict([tower, tower[:, [1, 2, 0]]])
    assert [(result.name, result.up_axis) for result in results] == [("tall", "z"), ("tall", "y")]


def test_a_size_far_from_the_trained_ones_is_refused(random):
    points = keras.Input((None, 4))
    size = keras.Model(points, linear(keras.ops.mean(points, axis=1), [[0, 0]] * 3 + [[-9, 9]]))
    channels = Channels(radii=(0.5, 2))
    predictor = Predictor(
        size, Description("classification", ("s", "l"), None, 16, channels, "z", logits=True)
    )
    unit = (shape("tower", random) - OFFSET) / 400
    assert [result.name for result in predictor.predict([unit / 2, unit * 2])] == ["s", "l"]
    with pytest.raises(InputError, match=r"radii from 0\.5 to 2\. Is it in other units"):
        predictor.predict(unit * 1000)


def test_every_point_is_labelled_in_order(segmenter, random):
    points = shape("tower", random, 15_000)
    result, heights = segmenter.predict(points), points[:, 2] - points[:, 2].mean()
    clear = np.abs(heights) > 40
    assert_array_equal(result.labels[clear], np.where(heights > 0, 4, 12)[clear])
    assert result.counts().keys() == {"4", "12"}


def test_non_finite_points_are_as_if_absent(segmenter, random):
    points = shape("tower", random, 8)
    alone = segmenter.predict(points)
    result = segmenter.predict(np.insert(points, [3, 6], [[np.nan], [np.inf]], axis=0))
    assert_array_equal(result.labels, np.insert(alone.labels, [3, 6], -1))
    assert_array_equal(result.confidence, np.insert(alone.confidence, [3, 6], 0))


def test_a_meshs_vertices_are_labelled(segmenter, tmp_path):
    (tmp_path / "box.off").write_text(CUBE)
    assert_array_equal(segmenter.predict(tmp_path / "box.off").labels, [12, 4] * 4)


def test_degenerate_clouds(classifier, segmenter):
    for size in (1, 50):
        assert np.isfinite(classifier.predict(np.full((size, 3), 0.3)).probabilities).all()
    for predictor in (classifier, segmenter):
        for empty in (np.full((4, 3), np.nan), np.zeros((0, 3))):
            with pytest.raises(InputError, match="no finite point"):
                predictor.predict(empty)
    with pytest.raises(InputError, match="transpose"):
        classifier.predict(np.zeros((3, 100)))


def test_missing_normals_are_named(random, tmp_path):
    tfpoint.save(tallness(6), tmp_path / "run", features=["normals"])
    tower = shape("tower", random)
    for source in (tower, write_table(tmp_path / "bare.csv", tower)):
        with pytest.raises(InputError, match="is missing normals"):
            tfpoint.load(tmp_path / "run").predict(source)


def test_a_segmenter_reads_the_tables_that_it_was_trained_on(random, tmp_path):
    points = keras.Input((None, 4))
    model = keras.Model(points, linear(points, [[0, 0]] * 3 + [[-1, 1]]))
    tfpoint.save(model, tmp_path / "run", features=["intensity"], num_points=8)
    np.savetxt(tmp_path / "scan.txt", np.c_[random.random((2, 3)), [-0.5, 0.5], [3, 3]])
    assert_array_equal(tfpoint.load(tmp_path / "run").predict(tmp_path / "scan.txt").labels, [0, 1])


def test_a_category_limits_the_parts(random, tmp_path):
    model = tfpoint.models.OECNNSegmenter(5, 2, widths=[4])
    tfpoint.save(model, tmp_path, class_names=["Mug", "Lamp"], part_counts=[2, 3], num_points=32)
    predictor, points = tfpoint.load(tmp_path), shape("tower", random)
    assert set(predictor.predict(points, category="lamp").labels) <= {2, 3, 4}
    assert predictor.predict(points, category=0).confidence.min() >= 0.5
    with pytest.raises(InputError, match="one of Mug, Lamp"):
        predictor.predict(points)


def test_save_refuses_what_would_not_load_or_match(runs, tmp_path):
    with pytest.raises(InputError, match="already holds a run"):
        tfpoint.save(tallness(), runs / "classes")
    with pytest.raises(InputError, match="2 scores, which 3 distinct"):
        tfpoint.save(tallness(), tmp_path, class_names="abc")
    unsafe = keras.Sequential([keras.Input((None, 3)), keras.layers.Lambda(lambda x: x)])
    with pytest.raises(InputError, match="cannot be loaded again"):
        tfpoint.save(unsafe, tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_bad_file_is_reported_and_the_rest_answered(command, runs, random, tmp_path):
    for name in ("a", "c"):
        write_table(tmp_path / "in" / f"{name}.csv", shape("plate", random))
    (tmp_path / "in" / "b.ply").write_text("<html>")
    status, out, errors = command("predict", runs / "classes", "in", "--out", "out", "--png")
    assert (status, out.count("=1+1 ("), errors.count("\n"), "b.ply" in errors) == (1, 2, 1, True)
    assert (tmp_path / "out" / "predictions.csv").read_text().count(",'=1+1,") == 2
    assert (tmp_path / "out" / "c.png").read_bytes().startswith(b"\x89PNG")
    assert_one_line(command("predict", "absent", "in"), "absent has no config.json")


def test_labelled_clouds_replace_nothing(command, runs, random, tmp_path):
    points = shape("tower", random, 300).round(3)
    table = write_table(tmp_path / "scan.csv", points)
    header = laspy.LasHeader(point_format=6)
    header.offsets, header.scales = OFFSET, np.full(3, 0.001)
    las = laspy.LasData(header)
    las.xyz, las.gps_time = points, np.arange(300)
    las.write(tmp_path / "scan.laz")
    before = table.read_bytes()
    assert command("predict", runs / "parts", table, "scan.laz", "--out", ".", "--png")[0] == 0
    assert table.read_bytes() == before
    for name in ("scan-2.csv", "scan-2.laz"):
        written = tfpoint.io.read(tmp_path / name)
        assert_allclose(written.xyz, points, rtol=0, atol=1e-9)
        assert_array_equal(written.labels, np.where(points[:, 2] > points[:, 2].mean(), 4, 12))
    assert_array_equal(laspy.read(tmp_path / "scan-2.laz").gps_time, np.arange(300))
