"""Each training here has processes of its own, since devices are fixed once TensorFlow starts."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import run_python, write_modelnet

from tfpoint.training import Training

pytestmark = pytest.mark.xdist_group("distribution")

TRAIN = """
import json, sys
import numpy as np, tensorflow as tf
tf.config.set_visible_devices([], "GPU")
name, given = sys.argv[1], json.loads(sys.argv[2])
if name == "devices":
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tfpoint.training import Cluster, Training
if name == "devices":
    cluster = Cluster(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
else:
    cluster = Cluster.detect()
training = Training(name, cluster=cluster, **given)
training.run()
np.save(name, np.concatenate([np.ravel(weight) for weight in training.model.trainable_weights]))
"""
# TensorFlow's workers listen on every interface, so they get a network with nothing but loopback.
TWO_WORKERS = """
ip link set lo up
TF_CONFIG=$1 timeout 200 "$3" -c "$4" chief "$5" & chief=$!
TF_CONFIG=$2 timeout 200 "$3" -c "$4" worker "$5" && wait $chief
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("distribution")


@pytest.fixture(scope="module")
def given(home):
    source = write_modelnet(home / "data", train=(32,), test=(20,))
    tiny = {"model_arguments": {"widths": [8]}, "validation_fraction": 0}
    return {"data": str(source), "epochs": 4, "batch_size": 8, **tiny}


@pytest.fixture(scope="module")
def one_process(home, given):
    return Training(home / "one", **given).run()["overall_accuracy"]


@pytest.fixture(scope="module")
def two_devices(home, given):
    result = run_python("-c", TRAIN, "devices", json.dumps(given), cwd=home)
    assert result.returncode == 0, result.stderr
    return np.load(home / "devices.npy")


def accuracy(run):
    assert json.loads((run / "config.json").read_text())["replicas"] == 2
    return json.loads((run / "metrics.json").read_text())["test"]["overall_accuracy"]


def private_network():
    for command in (["unshare", "-n"], ["unshare", "-rn"]) if shutil.which("unshare") else ():
        trial = subprocess.run([*command, "ip", "link", "set", "lo", "up"], capture_output=True)
        if trial.returncode == 0:
            return command
    return pytest.skip("unshare -n and ip cannot make a private network here")


def test_two_devices_learn_as_well_as_one(home, two_devices, one_process):
    assert accuracy(home / "devices") >= one_process >= 0.95


def test_two_workers_agree_and_only_the_chief_writes(home, given, two_devices, one_process):
    cluster = {"worker": ["localhost:23451", "localhost:23452"]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        for index in (0, 1)
    ]
    arguments = [*configs, sys.executable, TRAIN, json.dumps(given)]
    command = [*private_network(), "sh", "-c", TWO_WORKERS, "sh", *arguments]
    result = subprocess.run(command, cwd=home, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert_array_equal(np.load(home / "chief.npy"), np.load(home / "worker.npy"))
    assert_allclose(np.load(home / "chief.npy"), two_devices, atol=1e-4)
    assert accuracy(home / "chief") >= one_process
    assert not (home / "worker").exists()
