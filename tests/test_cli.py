import json
import sys
from pathlib import Path

import pytest
import tfpoint_cli
from support import run_python, write_modelnet

from tfpoint.ops import native
from tfpoint.ops.native import library

SCRIPT = Path(__file__).parents[1] / "training" / "train_cls.py"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `tfpoint ...` in this process, and returns its status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["tfpoint", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            tfpoint_cli.main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run


def test_script_trains_on_generated_shapes_and_prints_nothing_else(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    result = run_python(SCRIPT, "--model", "oecnn", "--epochs", 1, "--num-points", 16, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    notice, summary, epoch = result.stderr.splitlines()
    assert "built-in generated shapes" in notice
    assert "native backend" in summary
    assert all(word in epoch for word in ("epoch 1/1", "validation", "clouds/s", "left"))
    [run] = (tmp_path / "runs").iterdir()
    accuracy = json.loads((run / "metrics.json").read_text())["test"]["overall_accuracy"]
    assert f"{accuracy:.2%} (200 clouds)" in result.stdout


def test_paper_recipe_and_no_overwriting(command, tmp_path):
    arguments = ["train-cls", "--data", write_modelnet(tmp_path / "data"), "--out", "run"]
    status, _, progress = command(*arguments, "--recipe", "paper", "--epochs", 1)
    assert status == 0
    assert "12 training, 0 validation and 10 test clouds" in progress
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    status, _, message = command(*arguments)
    assert (status, message.count("\n")) == (1, 1)
    assert "already holds a run" in message
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--data", "nowhere"], "nowhere is not a folder"),
        (["--data", "data", "--num-points", 64], "fewer than the 64"),
        (["--data", "data", "--out", "data/shape_names.txt"], "is a file"),
        (["--data", "data", "--out", "data/shape_names.txt/run"], "Not a directory"),
        (["--data", "data", "--batch-size", 1], "at least 2 clouds"),
        (["--epochs", 0], "--epochs"),
        (["--validation-fraction", "nan"], "--validation-fraction"),
        (["--model", "resnet"], "'resnet' is not one of"),
        (["--epoch", 3], "--epoch"),
    ],
)
def test_a_mistake_gets_one_line(command, tmp_path, arguments, cause):
    write_modelnet(tmp_path / "data")
    status, out, message = command("train-cls", *arguments)
    assert status != 0
    assert (out, message.count("\n")) == ("", 1)
    assert cause in message
    assert not (tmp_path / "runs").exists()


def test_help_does_not_load_tensorflow():
    result = run_python("-X", "importtime", SCRIPT, "--help")
    assert "--num-points" in result.stdout
    assert "tensorflow" not in result.stderr


def test_check_passes_and_can_fail(command, monkeypatch):
    status, out, _ = command("info", "--check")
    assert (status, out.count("CPU:0 native"), out.count("DIFFERS")) == (0, 8, 0)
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
