import csv
import dataclasses
import json

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import write_modelnet

from tfpoint import data, metrics
from tfpoint.errors import InputError
from tfpoint.training import RECIPES, ClassifierTraining
from tfpoint.training.run_folder import FILES, RunFolder


@pytest.fixture
def collection(tmp_path):
    return data.load_modelnet40(write_modelnet(tmp_path / "data", ("<script>", "=1+1")))


def training(collection, path, **changes):
    recipe = dataclasses.replace(RECIPES["modern"], **{"epochs": 2, "batch_size": 4, **changes})
    return ClassifierTraining("oecnn", collection, recipe, RunFolder(path))


def test_run_is_complete_repeatable_and_blind_to_test_labels(collection, tmp_path):
    first = training(collection, tmp_path / "first")
    figures = first.run()
    run = first.folder.path
    assert sorted(path.name for path in run.iterdir()) == sorted(FILES)
    assert json.loads((run / "metrics.json").read_text()) == {"test": figures}
    assert json.loads((run / "config.json").read_text())["format_version"] == 1
    history = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    assert [(row["epoch"], "val_accuracy" in row) for row in history] == [("1", True), ("2", True)]
    report = (run / "report.html").read_text()
    assert "&lt;script&gt;" in report
    assert "<script>" not in report

    saved = keras.saving.load_model(run / "model.keras")
    predicted = np.argmax(saved(collection.test.points), axis=1)
    assert figures["clouds"] == 10
    assert figures["overall_accuracy"] == np.mean(predicted == collection.test.labels)

    scrambled = data.Split(collection.test.points, 1 - collection.test.labels)
    second = training(dataclasses.replace(collection, test=scrambled), tmp_path / "second")
    second.run()
    for ours, theirs in zip(second.model.get_weights(), saved.get_weights(), strict=True):
        assert_array_equal(ours, theirs)


def test_a_batch_of_one_is_refused_before_anything_is_written(collection, tmp_path):
    with pytest.raises(InputError, match="at least 2 clouds"):
        training(collection, tmp_path / "run", batch_size=1)
    assert not (tmp_path / "run").exists()


def test_only_one_training_gets_a_folder(tmp_path):
    first, second = RunFolder(tmp_path), RunFolder(tmp_path)
    first.claim({"seed": 1})
    with pytest.raises(InputError, match="already holds a run"):
        second.claim({"seed": 2})
    assert json.loads((tmp_path / "config.json").read_text())["seed"] == 1


def test_a_failed_write_keeps_the_old_file(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write_text("history.csv", "old")
    with pytest.raises(UnicodeError):
        folder.write_text("history.csv", "new\ud800")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_schedules():
    paper = RECIPES["paper"].optimizer(100)
    modern = dataclasses.replace(RECIPES["modern"], epochs=2, learning_rate=1.0).optimizer(100)
    for optimizer, rates in [
        (paper, {0: 1e-3, 6249: 1e-3, 6250: 7e-4, 10**6: 1e-5}),
        (modern, {0: 1 / 11, 10: 1, 105: 0.5, 200: 0}),
    ]:
        for step, rate in rates.items():
            optimizer.iterations.assign(step)
            assert_allclose(optimizer.learning_rate, rate, rtol=1e-5, atol=1e-7)


def test_both_accuracies_show_a_skewed_guess():
    figures = metrics.classification_figures(np.repeat([0, 1], [95, 5]), np.zeros(100), "ABC")
    assert (figures["overall_accuracy"], figures["mean_class_accuracy"]) == (0.95, 0.5)
    assert figures["per_class"]["B"] == {"accuracy": 0, "clouds": 5}
