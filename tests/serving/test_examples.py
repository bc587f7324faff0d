"""The examples of docs/serving.md, against a server with the configuration in serving/."""

import json
import re
import shutil
import subprocess

import pytest
from own_files import shape, write_table
from servers import SERVING
from support import run_python

pytestmark = pytest.mark.xdist_group("serving")
POINTS = [[0, 0, 0], [400, 0, 0], [0, 400, 900]]


@pytest.fixture(scope="module")
def server(start, served):
    config = (SERVING / "models.config").read_text().replace("# version_labels", "version_labels")
    return start(config.replace("/models/model", str(served["chairs"].folder.parent)))


def examples(language, server):
    page = (SERVING.parent / "docs" / "serving.md").read_text("utf-8")
    page = page.replace("127.0.0.1:8500", server.grpc).replace("http://127.0.0.1:8501", server.rest)
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_python(server, served, capsys):
    with_tfpoint, plain = examples("python", server)
    exec(with_tfpoint, {})
    assert capsys.readouterr().out.split()[0] in served["chairs"].predictor.class_names
    expected = served["chairs"].predictor.predict(POINTS)
    standard_library_only = run_python("-I", "-S", "-X", "utf8", "-c", plain)
    assert standard_library_only.stdout == f"{expected.label} {expected.name}\n"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl(server, served):
    [example] = (text for text in examples("sh", server) if text.startswith("curl"))
    outputs = json.loads(subprocess.check_output(["sh", "-c", example]))["outputs"]
    expected = served["chairs"].predictor.predict(POINTS)
    assert outputs["probabilities"][0] == pytest.approx(expected.probabilities, abs=1e-4)


def test_the_script_is_quiet(server, served, random, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    file = write_table(tmp_path / "scan.csv", shape("tower", random))
    options = ["--server", server.grpc, "--model", "model", "--label", "stable", "--json"]
    process = run_python(SERVING / "client.py", file, *options)
    assert (process.returncode, process.stderr) == (0, "")
    assert json.loads(process.stdout)["name"] == served["chairs"].predictor.predict(file).name
