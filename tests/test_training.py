import csv
import dataclasses
import json
import signal

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from support import run_python, write_modelnet

from tfpoint import data
from tfpoint.errors import InputError
from tfpoint.training import Observer, Training, find_recipe, recipes, settings
from tfpoint.training.evaluation import score_test_split
from tfpoint.training.run_folder import CHECKPOINT, FILES, RunFolder
from tfpoint.training.studies import STUDIES
from tfpoint.training.study_runner import variant_settings

pytestmark = pytest.mark.xdist_group("training")

CLASSES = ("<script>", "=1+1")
TINY = {"epochs": 3, "batch_size": 4, "model_arguments": {"widths": [8]}}
KILLED_WHILE_SAVING = """
import json, os, signal, sys
from pathlib import Path
from tfpoint.training import Training

rename, checkpoints = Path.replace, []

def die_at_the_second_checkpoint(path, target):
    checkpoints.extend([path] * (target.name == "checkpoint.npz"))
    if len(checkpoints) == 2:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(path, target)

Path.replace = die_at_the_second_checkpoint
Training(sys.argv[1], **json.loads(sys.argv[2])).run()
"""


class StopAt(Observer):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_step(self, epoch, step, loss):
        if epoch == self.epoch:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return str(write_modelnet(tmp_path_factory.mktemp("data"), CLASSES))


@pytest.fixture(scope="module")
def unbroken(source, tmp_path_factory):
    training = Training(tmp_path_factory.mktemp("run"), data=source, **TINY)
    training.run()
    return training


def assert_same_weights(model, other):
    for ours, theirs in zip(model.get_weights(), other.get_weights(), strict=True):
        assert_array_equal(ours, theirs)


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_folder_holds_the_model_that_was_scored(unbroken):
    run, test = unbroken.folder.path, unbroken.collection.test
    assert sorted(path.name for path in run.iterdir() if path.is_file()) == sorted(FILES)
    config = json.loads((run / "config.json").read_text())
    assert (config["format_version"], config["settings"]["model_arguments"]["widths"]) == (1, [8])
    history = read_csv(run / "history.csv")
    assert [row["epoch"] for row in history if row["val_overall_accuracy"]] == ["1", "2", "3"]

    saved = keras.saving.load_model(run / "model.keras")
    predicted = np.argmax(saved(test.points[:]), axis=1)
    figures = json.loads((run / "metrics.json").read_text())["test"]
    assert (figures["clouds"], figures["votes"]) == (10, 1)
    assert figures["overall_accuracy"] == np.mean(predicted == test.labels)


def test_class_names_stay_text(unbroken):
    report = (unbroken.folder.path / "report.html").read_text()
    assert ("&lt;script&gt;" in report, "<script>" in report) == (True, False)
    classes = read_csv(unbroken.folder.path / "classes.csv")
    assert [row["class"] for row in classes] == ["<script>", "'=1+1"]


def test_tensorboard_has_every_epoch(unbroken):
    [log] = (unbroken.folder.path / "tensorboard").iterdir()
    events = tf.compat.v1.train.summary_iterator(str(log))
    steps = [event.step for event in events for value in event.summary.value if value.tag == "loss"]
    assert steps == [1, 2, 3]


def test_a_killed_run_ends_as_an_unbroken_one_whatever_the_test_labels(unbroken, tmp_path):
    scrambled = write_modelnet(tmp_path / "data", CLASSES)
    with h5py.File(scrambled / "ply_data_test0.h5", "a") as file:
        file["label"][...] = 1 - file["label"][...]
    run = tmp_path / "run"
    killed = run_python("-c", KILLED_WHILE_SAVING, run, json.dumps(TINY | {"data": str(scrambled)}))
    assert killed.returncode == -signal.SIGKILL, killed.stderr

    with pytest.raises(InputError, match=r"--epochs 4 \(the run has 3\), --set top_k=1 "):
        Training(run, resume=True, epochs=4, model_arguments={"top_k": 1})
    with pytest.raises(InputError, match="--data"):
        Training(run, resume=True, data=unbroken.settings.data)
    checkpoint = (run / CHECKPOINT).read_bytes()
    (run / CHECKPOINT).write_bytes(checkpoint[:-100])
    with pytest.raises(InputError, match=f"{CHECKPOINT} is damaged"):
        Training(run, resume=True).run()
    (run / CHECKPOINT).unlink()
    with pytest.raises(InputError, match=f"has lost its {CHECKPOINT}"):
        Training(run, resume=True).run()
    (run / CHECKPOINT).write_bytes(checkpoint)

    resumed = Training(run, resume=True, data=str(scrambled.rename(tmp_path / "moved")))
    resumed.run()
    assert_same_weights(resumed.folder.read_model(), unbroken.model)
    assert sorted(path.name for path in run.iterdir() if path.is_file()) == sorted(FILES)
    ours, theirs = (read_csv(path / "history.csv") for path in (run, unbroken.folder.path))
    assert [row["loss"] for row in ours] == [row["loss"] for row in theirs]


def test_a_short_training_ends_by_settling_its_statistics_alone(source, tmp_path, monkeypatch):
    settled = Training(tmp_path / "settled", data=source, **TINY)
    settled.run()
    monkeypatch.setattr(recipes, "SETTLING_CLOUDS", 0)
    stale = Training(tmp_path / "stale", data=source, **TINY)
    stale.run()
    for ours, theirs in zip(settled.model.weights, stale.model.weights, strict=True):
        assert np.array_equal(ours, theirs) == ours.trainable, ours.path


def test_a_run_ends_by_the_recipe_that_it_began_with(source, tmp_path, monkeypatch):
    given = {"data": source, "num_points": 16, **TINY}
    earlier = dataclasses.replace(
        recipes.MODERN["psnet", "classification"], learning_rate=2e-3, muon=False, redraws=False
    )
    with monkeypatch.context() as patch:
        patch.setattr(settings, "find_recipe", lambda *_: earlier)
        whole, broken = (Training(tmp_path / name, **given) for name in ("whole", "broken"))
    whole.run()
    stored = broken.config["recipe"]
    del stored["muon"], stored["redraws"], stored["category_weight"]
    del stored["augmentation"]["occasional_jitter"]
    with pytest.raises(KeyboardInterrupt):
        broken.run(StopAt(2))
    resumed = Training(tmp_path / "broken", resume=True)
    resumed.run()
    assert_same_weights(resumed.model, whole.model)


@pytest.mark.parametrize(("recipe", "pool"), [("modern", 32), ("paper", 8)])
def test_only_the_modern_recipe_draws_from_more_points(source, tmp_path, recipe, pool):
    training = Training(tmp_path, data=source, recipe=recipe, num_points=8, **TINY)
    assert training.train.points.shape[1] == pool
    assert training.collection.test.points.shape[1] == training.recipe.num_points == 8


def test_a_segmenter_in_float16_resumes_exactly_and_is_saved_in_float32(tmp_path, monkeypatch):
    shapes = data.generate_shapes(16, parts=True, train_per_class=3, test_per_class=1)
    monkeypatch.setattr(settings, "generate_shapes", lambda *_, **__: shapes)
    given = TINY | {"task": "segmentation", "precision": "mixed_float16"}
    whole = Training(tmp_path / "whole", **given)
    before = whole.model.get_weights()[0]
    figures = whole.run()
    assert not np.array_equal(whole.model.get_weights()[0], before)
    assert whole.model.dtype_policy.name == keras.config.dtype_policy().name == "float32"

    with pytest.raises(KeyboardInterrupt):
        Training(tmp_path / "broken", **given).run(StopAt(3))
    resumed = Training(tmp_path / "broken", resume=True)
    assert resumed.run() == figures
    assert_same_weights(resumed.model, whole.model)


@pytest.mark.parametrize("good_epochs", [0, 1])
def test_nan_stops_at_once_and_keeps_the_last_good_epoch(source, tmp_path, good_epochs):
    class Poisoned(Training):
        def _train_epoch(self, learner, batches, epoch, observer):
            if epoch > good_epochs:
                bias = learner.network.trainable_variables[-1]
                bias.assign(bias * np.nan)
            return super()._train_epoch(learner, batches, epoch, observer)

    training = Poisoned(tmp_path, data=source, validation_fraction=0, **TINY)
    with pytest.raises(InputError, match=f"became nan in step 1 of epoch {good_epochs + 1}"):
        training.run()
    assert training.folder.holds_run() == (tmp_path / CHECKPOINT).exists() == bool(good_epochs)
    if good_epochs:
        assert len(read_csv(tmp_path / "history.csv")) == 1
        assert np.isfinite(training.folder.read_model().get_weights()[-1]).all()


def test_only_one_training_gets_a_folder(source, tmp_path):
    first, second = (Training(tmp_path, data=source, seed=seed, **TINY) for seed in (1, 2))
    with first.folder.locked(), first.folder.started(first.config):
        for rival in (second, Training(tmp_path, resume=True)):
            with pytest.raises(InputError, match="Another process is training"):
                rival.run()
    with pytest.raises(InputError, match="already holds a run"):
        second.run()
    assert first.folder.read_config()["settings"]["seed"] == 1


def test_a_failed_write_keeps_the_old_file(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write_text("history.csv", "old")
    with pytest.raises(TypeError):
        folder.write_text("history.csv", None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_data_decides_what_the_recipe_leaves_open(source, tmp_path, monkeypatch):
    copies = dataclasses.replace(data.load(source), benchmark="modelnet40", repeats_objects=True)
    monkeypatch.setattr(settings, "load", lambda *_, **__: copies)
    given = {"data": source, **TINY}
    assert len(Training(tmp_path, **given).validation) == 0
    assert len(Training(tmp_path, validation_fraction=0.2, **given).validation) == 2
    published = Training(tmp_path, recipe="paper", **given).config["published"]
    assert published["figures"] == {"overall_accuracy": 0.927}
    assert "without normals" in published["departures"]


def test_noise_and_votes_reach_the_model(source):
    def flatness(points, training):
        height = tf.reduce_max(tf.abs(points[..., 1]), axis=1)
        return tf.one_hot(tf.cast(height > 0.01, tf.int32), 2)

    def accuracy(**conditions):
        return score_test_split(flatness, data.load(source), **conditions)["overall_accuracy"]

    assert (accuracy(), accuracy(noise=0.3)) == (1, 0.5)
    assert accuracy(votes=3, vary=data.Augmentation(jitter=0.3)) == 0.5


def test_the_modern_recipe_roughens_only_oecnns_clouds():
    oecnn, psnet = (find_recipe("modern", model, "segmentation") for model in ("oecnn", "psnet"))
    assert (oecnn.augmentation.occasional_jitter, psnet.augmentation.occasional_jitter) == (0.02, 0)


def test_schedules():
    paper, modern = (find_recipe(name, "oecnn", "classification") for name in ("paper", "modern"))
    for recipe, rates in [
        (paper, {0: 1e-3, 6249: 1e-3, 6250: 7e-4, 10**6: 1e-5}),
        (
            dataclasses.replace(modern, epochs=2, learning_rate=1.0),
            {0: 1 / 11, 10: 1, 105: 0.5, 200: 0},
        ),
    ]:
        optimizer = recipe.optimizer(100)
        for step, rate in rates.items():
            optimizer.iterations.assign(step)
            assert_allclose(optimizer.learning_rate, rate, rtol=1e-5, atol=1e-7)


def test_every_study_is_accepted(tmp_path, monkeypatch):
    few = {"train_per_class": 1, "test_per_class": 1}
    monkeypatch.setattr(
        settings,
        "load",
        lambda _, task, **__: data.generate_shapes(16, parts=task == "segmentation", **few),
    )
    distinct = {
        json.dumps(variant_settings(study, variant, {"data": "shapes"}) | {"num_points": 16})
        for study in STUDIES.values()
        for variant in study.variants
    }
    for given in map(json.loads, distinct):
        built = Training(tmp_path, **given).model.get_config()
        assert {name: built[name] for name in given["model_arguments"]} == given["model_arguments"]
