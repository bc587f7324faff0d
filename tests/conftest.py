import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Several processes share a GPU.

import sys
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfpoint_cli

from tfpoint import ops
from tfpoint.ops.native import library

WIDTHS = {"native-512": 512, "native-256": 256, "native-128": 128}
ON_GPU = ["native-gpu", "portable-gpu"] if tf.config.list_physical_devices("GPU") else []

# The tests' tolerances are for float32, of which a GPU's matrix products keep ten bits by default.
tf.config.experimental.enable_tensor_float_32_execution(False)

# Tracing makes millions of objects, and each collection would walk all of TensorFlow's too.
gc.freeze()
gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@contextmanager
def selected(setting):
    name, _, detail = setting.partition("-")
    with tf.device("GPU:0" if detail == "gpu" else "CPU:0"), ops.backend(name):
        assert ops.current_backend() == name
        yield name


@pytest.fixture(params=["native", "portable", *ON_GPU])
def backend(request):
    """Each backend on each kind of device that is present."""
    with selected(request.param) as name:
        yield name


@pytest.fixture(params=["native", "portable"])
def cpu_backend(request):
    """For the errors that only a CPU can raise."""
    with selected(request.param) as name:
        yield name


@pytest.fixture(params=[*WIDTHS, "portable", *ON_GPU])
def kernels(request):
    """Like `backend`, with the native CPU kernels at each vector width."""
    bits = WIDTHS.get(request.param, library.vector_bits())
    with library.vector_bits_at_most(bits):
        if library.vector_bits() != bits:
            pytest.skip(f"this processor lacks {bits}-bit vectors")
        with selected(request.param) as name:
            yield name


@pytest.fixture
def policy():
    """Call it to set Keras' dtype policy for one test."""
    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFPOINT_CACHE_DIR", str(tmp_path / ".cache"))
    return tmp_path / ".cache"


@pytest.fixture
def real_data():
    if not os.environ.get("TFPOINT_TEST_DATA"):
        pytest.skip("TFPOINT_TEST_DATA does not name a folder of real data")
    return Path(os.environ["TFPOINT_TEST_DATA"])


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
