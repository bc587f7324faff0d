"""From a folder of files, through the commands, to labels."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from own_files import by_height, shape, write_classes, write_labelled, write_table
from support import assert_one_line

import tfpoint
from tfpoint.training.fine_tuning import copy_weights, inherited_settings
from tfpoint.training.run_folder import RunFolder
from tfpoint.training.settings import Settings

TINY = ["--set", "widths=[8]", "--set", "radius=0.6", "--set", "dropout=0.0", "--batch-size", 4]

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_classes(command, random, tmp_path):
    folder = write_classes(tmp_path / "parts", ("<script>", "=1+1"), count=15)
    status, out, progress = command(
        "train-cls", "--data", folder, "--out", "run", *TINY, "--epochs", 12
    )
    assert (status, "accuracy:    100.00%" in out, "report.html" in out) == (0, True, True)
    assert all(fact in progress for fact in ("30 clouds of 80 to 80 points", "<script>", "Z is up"))
    run = tmp_path / "run"
    assert "<script>" not in (run / "report.html").read_text()
    assert "\n'=1+1," in (run / "classes.csv").read_text()
    assert json.loads(command("evaluate", run, "--json")[1]) == json.loads(
        (run / "metrics.json").read_text()
    )

    # With no split, it is the clouds that were not trained on that count.
    for number in range(4):
        write_table(folder / "=1+1" / f"new{number}.csv", shape("tower", random))
    assert json.loads(command("evaluate", run, "--json")[1])["test"]["clouds"] == 6 + 4
    shutil.rmtree(folder)
    write_table(tmp_path / "new.csv", shape("tower", random, 3000) / 1000)
    line = json.loads(command("predict", run, "new.csv", "--json")[1])
    assert (line["file"], line["label"], line["name"]) == ("new.csv", 1, "=1+1")
    assert 0.5 < line["probability"] <= 1

    settings = inherited_settings({"init": str(run)})
    assert (settings["model_arguments"]["widths"], settings["num_points"]) == ([8], 80)
    stored = dataclasses.asdict(Settings(**settings))
    assert Settings.continuing(stored, {"model_arguments": {"radius": 0.6}}) == Settings(**stored)
    assert_one_line(command("train-cls", "--init", run, "--model", "psnet"), "is oecnn, not psnet")
    trained, description = tfpoint.load(run).model, RunFolder(run).read_description()
    fresh = tfpoint.models.OECNNClassifier(2, widths=[8])
    for names, keeps_last in ((("a", "b"), False), (description.class_names, True)):
        copy_weights(RunFolder(run), fresh, dataclasses.replace(description, class_names=names))
        same = [
            np.array_equal(*pair)
            for pair in zip(fresh.get_weights(), trained.get_weights(), strict=True)
        ]
        assert same == [True] * (len(same) - 2) + [keeps_last] * 2


def test_parts(command, random, tmp_path):
    folder = write_labelled(tmp_path / "scans", count=20)
    arguments = ["--data", folder, "--out", "run", *TINY, "--epochs", 5, "--keep-scale"]
    assert command("train-seg", *arguments)[0] == 0
    figures = json.loads((tmp_path / "run" / "metrics.json").read_text())["test"]
    assert (list(figures["per_class"]), figures["instance_miou"] > 0.7) == (["4", "12", "14"], True)
    assert (tmp_path / "run" / "report.html").read_text().count("<figure>") == 4
    points = shape("tower", random, 2000)
    assert np.mean(tfpoint.load(tmp_path / "run").predict(points).labels == by_height(points)) > 0.8
    write_labelled(tmp_path / "other", (4, 9, 14), count=1, seed=1)
    status, _, message = command("evaluate", "run", "--data", "other")
    assert (status, "0.csv has the label 9" in message) == (1, True)
