import csv
import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import assert_one_line, run_python, write_modelnet, write_parts

from tfpoint.ops import native
from tfpoint.ops.native import library
from tfpoint.training.studies import STUDIES

SCRIPT = Path(__file__).parents[1] / "training" / "train_cls.py"
TINY = ["--set", "widths=[8]"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_modelnet(tmp_path_factory.mktemp("data"), ("\x1b[2J[red]", "=1+1"))


def test_script_is_quiet_and_resumes_after_ctrl_c(command, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    script = subprocess.Popen(
        [sys.executable, SCRIPT, *TINY, "--epochs", "4", "--num-points", "16"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with script:
        notice, summary, epoch = (script.stderr.readline() for _ in range(3))
        script.send_signal(signal.SIGINT)
        *later_epochs, last = script.stderr.readlines()
    assert "built-in generated shapes" in notice
    assert "native backend" in summary
    assert all(word in epoch for word in ("epoch 1/4", "validation", "clouds/s", "left"))
    assert all(line.startswith("epoch") for line in later_epochs)
    assert (script.returncode, "--resume continues it" in last) == (130, True)

    [run] = (tmp_path / "runs").iterdir()
    status, out, progress = command("train-cls", "--out", run, "--resume")
    assert (status, "Resuming after epoch" in progress) == (0, True)
    accuracy = json.loads((run / "metrics.json").read_text())["test"]["overall_accuracy"]
    assert f"Test overall accuracy:    {accuracy:.2%}" in out
    assert "200 clouds: 16 points; no noise; no voting" in out


def test_a_finished_run_is_evaluated_and_never_overwritten(command, dataset, tmp_path):
    arguments = ["train-cls", "--data", dataset, "--out", "run", *TINY, "--epochs", 1]
    status, out, _ = command(*arguments)
    assert (status, "\x1b" in out, "\\x1b[2J[red]" in out) == (0, False, True)
    run = tmp_path / "run"
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    assert_one_line(command(*arguments), "already holds a run")
    assert_one_line(command(*arguments, "--resume", "--seed", 3), "--seed 3 (the run has 0)")
    assert command(*arguments, "--resume")[:2] == (0, out)

    status, out, _ = command("evaluate", run, "--json")
    assert json.loads(out) == json.loads(before[run / "metrics.json"])
    status, out, _ = command("evaluate", run, "--noise", 0.1, "--votes", 2, "--num-points", 8)
    assert "10 clouds: 8 points; noise 0.1; 2 votes" in out
    other = write_modelnet(tmp_path / "other")
    assert_one_line(command("evaluate", run, "--data", other), "has other classes")
    assert {path: path.read_bytes() for path in run.glob("*.*")} == before

    for name in ("model.keras", "config.json"):
        (run / name).write_bytes(before[run / name][:100])
        assert_one_line(command("evaluate", run), f"{name} is damaged")


def test_paper_recipe_prints_the_published_figure_and_the_departures(command, tmp_path):
    source = write_parts(tmp_path / "parts")
    arguments = ["--data", source, "--out", "run", "--recipe", "paper", "--num-points", 8]
    status, out, progress = command("train-seg", *arguments, *TINY, "--epochs", 1)
    assert (status, "6 training, 0 validation and 3 test clouds" in progress) == (0, True)
    assert "(published: 85.5%)" in out
    departures = ("epochs 1, not 250", "points 8, not 1024", "widths=[8]", "test shapes, not 2,874")
    assert all(departure in out for departure in departures)
    assert all(word in out for word in ("Airplane", "Chair", "Mug", "class mIoU", "every point"))
    assert "published: 85.5%" in (tmp_path / "run" / "report.html").read_text()
    _, out, _ = command("evaluate", "run", "--json")
    assert json.loads(out) == json.loads((tmp_path / "run" / "metrics.json").read_text())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train-cls --data nowhere", "nowhere does not exist"),
        ("train-cls --data data --num-points 64", "fewer than the 64"),
        ("train-cls --data data --out data/shape_names.txt", "is a file"),
        ("train-cls --data data --out data/shape_names.txt/run", "Not a directory"),
        ("train-cls --data data --batch-size 1", "at least 2 clouds"),
        ("train-cls --data data --features normals", "Normals were asked for"),
        ("train-cls --features normals", "no normals"),
        ("train-cls --data . --features smell", "received smell"),
        ("train-cls --data parts", "segmentation"),
        ("train-seg --data data", "classification"),
        ("train-seg --data foreign", "category"),
        ("train-cls --data data --set top_kk=2", "has no top_kk; it has widths, "),
        ("train-cls --data data --set top_k=0", "--set top_k=0"),
        ("train-cls --set top_k", "NAME=VALUE"),
        ("train-cls --resume", "needs --out"),
        ("train-cls --resume --out runs/none", "holds no run to resume"),
        ("train-cls --epochs 0", "--epochs"),
        ("train-cls --validation-fraction nan", "--validation-fraction"),
        ("train-cls --model resnet", "'resnet' is not one of"),
        ("train-cls --epoch 3", "--epoch"),
        ("evaluate data", "has no config.json"),
        ("evaluate data --noise nan", "--noise"),
        ("study nothing", "psnet-noise"),
        ("study scanobjectnn-obj_bg", "form"),
    ],
)
def test_a_mistake_gets_one_line(command, tmp_path, arguments, cause):
    write_modelnet(tmp_path / "data")
    write_parts(tmp_path / "parts")
    write_parts(tmp_path / "foreign", first_parts=(0, 12, 47))
    assert_one_line(command(*arguments.split()), cause)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("config", ["{", '{"cluster": {"worker": ["a:1"]}, "task": {"index": 1}}'])
def test_a_bad_tf_config_gets_one_line(command, monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    assert_one_line(command("train-cls"), "TF_CONFIG must be")


def test_a_study_shares_runs_and_does_not_repeat_them(command, dataset, tmp_path, monkeypatch):
    study = STUDIES["psnet-noise"]
    monkeypatch.setitem(STUDIES, "psnet-noise", replace(study, variants=study.variants[:3:2]))
    arguments = ["--data", dataset, "--epochs", 1, "--num-points", 16, "--out", "studies"]
    arguments += ["--set", "convs_per_stage=1"]
    status, table, progress = command("study", "psnet-noise", *arguments)
    assert (status, progress.count("epoch 1/1")) == (0, 1)
    assert all(text in table for text in ("(92.8)", "noise 0.05", "epochs 1, not 250"))
    assert "num_stages" not in table
    rows = list(csv.DictReader((tmp_path / "studies/psnet-noise.csv").read_text().splitlines()))
    assert [row["published_overall_accuracy"] for row in rows] == ["0.928", ""]
    status, again, progress = command("study", "psnet-noise", *arguments)
    assert (status, again, "epoch" in progress.replace("epochs=", "")) == (0, table, False)


def test_help_does_not_load_tensorflow():
    result = run_python("-X", "importtime", SCRIPT, "--help")
    assert "--num-points" in result.stdout
    assert "tensorflow" not in result.stderr


def test_check_passes_and_can_fail(command, monkeypatch):
    status, out, _ = command("info", "--check")
    assert (status, out.count("CPU:0 native"), out.count("DIFFERS")) == (0, 10, 0)
    right = native.top_k_pool
    monkeypatch.setattr(native, "top_k_pool", lambda *arguments: right(*arguments)[:, ::-1])
    status, out, message = command("info", "--check")
    assert status == 1
    assert "top_k_pool             DIFFERS" in out
    assert "differ from the portable backend" in message


def test_info(command):
    status, out, _ = command("info")
    facts = dict(map(str.strip, line.split(":", 1)) for line in out.splitlines())
    assert (status, facts["backend"]) == (0, "native")
    assert facts["vector width"] == f"{library.vector_bits()} bits"
