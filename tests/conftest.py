import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from pathlib import Path

import keras
import numpy as np
import pytest

from tfpoint import ops
from tfpoint.ops.native import library

WIDTHS = {"native-512": 512, "native-256": 256, "native-128": 128}


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=["native", "portable"])
def backend(request):
    with ops.backend(request.param):
        yield request.param


@pytest.fixture(params=[*WIDTHS, "portable"])
def kernels(request):
    """Like `backend`, with the native one at each vector width."""
    name = request.param.split("-")[0]
    with ops.backend(name):
        if name == "portable":
            yield name
            return
        before = library.vector_bits()
        library.limit_vector_bits(WIDTHS[request.param])
        try:
            if library.vector_bits() != WIDTHS[request.param]:
                pytest.skip(f"this processor lacks {WIDTHS[request.param]}-bit vectors")
            yield name
        finally:
            library.limit_vector_bits(before)


@pytest.fixture
def policy():
    """Call it to set Keras' dtype policy for one test."""
    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def real_data():
    if not os.environ.get("TFPOINT_TEST_DATA"):
        pytest.skip("TFPOINT_TEST_DATA does not name a folder of real data")
    return Path(os.environ["TFPOINT_TEST_DATA"])
