"""Exports under the server's own C++ loader. `make bazel` builds the programs and runs this."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from own_files import shape
from small_models import small_model
from tensorflow_serving.apis import predict_pb2

import tfpoint
from tfpoint.description import Channels, Description
from tfpoint.inference import Predictor, rehearsal

PROGRAMS = os.environ.get("TFPOINT_LOADERS")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="make bazel runs these")


def load_and_ask(kind, folder, requests):
    asked, answered = folder.parent / "requests", folder.parent / "replies"
    rehearsal.write_warm_up(asked, requests)
    program = Path(PROGRAMS, f"load_{kind}")
    process = subprocess.run([program, folder, asked, answered], capture_output=True, text=True)
    if process.returncode:
        return process, None
    records = tf.data.TFRecordDataset(str(answered)).as_numpy_iterator()
    replies = [predict_pb2.PredictResponse.FromString(record).outputs for record in records]
    return process, [{name: tf.make_ndarray(reply[name]) for name in reply} for reply in replies]


@pytest.mark.parametrize("kind", ["stock", "native"])
def test_an_export_loads_warms_up_and_answers(kind, random, tmp_path):
    predictor = Predictor(
        small_model("OECNN", "Segmenter", num_categories=2),
        Description("segmentation", ("p", "q"), (2, 3), 64, Channels(), "z"),
    )
    folder = tfpoint.export(predictor, tmp_path, native=kind == "native")
    clouds = np.stack([shape("tower", random, 500) for _ in range(3)])
    clouds[1] = np.nan
    requests = [
        {"points": points, "lengths": np.int32(lengths), "category": np.ones(len(points), np.int32)}
        for points, lengths in [(clouds[:1, :100], [100]), (clouds, [500, 500, 40])]
    ]
    process, replies = load_and_ask(kind, folder, requests)
    assert process.returncode == 0, process.stderr
    assert int(process.stdout.split()[0]) > 0  # The warm-up records.
    for request, reply in zip(requests, replies, strict=True):
        for row, (points, length) in enumerate(zip(*list(request.values())[:2], strict=True)):
            if np.isnan(points).all():
                assert (reply["labels"][row] == -1).all()
                continue
            expected = predictor.predict(points[:length], category=1)
            assert_array_equal(reply["labels"][row, :length], expected.labels)
            assert_allclose(reply["confidence"][row, :length], expected.confidence, atol=1e-4)
    if kind == "native":
        # This also shows that the stock program has none of our ops.
        assert "Op type not registered" in load_and_ask("stock", folder, requests)[0].stderr
