"""Exports, loaded through a session as the server loads them."""

import json
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from own_files import OFFSET, shape
from small_models import small_model
from support import assert_one_line
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

import tfpoint
from tfpoint import layers
from tfpoint.description import Channels, Description
from tfpoint.errors import InputError
from tfpoint.inference import Predictor, rehearsal, signature

pytestmark = pytest.mark.xdist_group("export")
NAMES = ("=1+1", "stühl", "7", "a b", "e")


def as_if_trained(model):
    """Batch norm starts near the identity, which a faulty folding would survive."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            signs = random.choice([1, 1, -1], weight.shape) if weight.name == "gamma" else 1
            weight.assign(random.uniform(0.5, 1.5, weight.shape) * signs)
        elif weight.name in ("beta", "moving_mean"):
            weight.assign(random.normal(0, 0.1, weight.shape))
    return model


def predictor_of(kind):
    if kind == "stock segmenter":
        model = small_model("PSNet", "Segmenter", num_categories=2)
        description = Description("segmentation", ("p", "q"), (2, 3), 64, Channels(), "z")
    else:
        model = small_model("PointNet2" if "native" in kind else "OECNN", "Classifier")
        description = Description("classification", NAMES, None, 64, Channels(), None)
    return Predictor(as_if_trained(model), description)


@pytest.fixture(scope="module")
def export_of(tmp_path_factory):
    made = {}

    def get(kind):
        if kind not in made:
            predictor, native = predictor_of(kind), "native" in kind
            folder = tfpoint.export(predictor, tmp_path_factory.mktemp("export"), native=native)
            call = sessions.enter_context(rehearsal.in_session(folder))
            made[kind] = SimpleNamespace(
                predictor=predictor, folder=folder, call=call, native=native
            )
        return made[kind]

    with ExitStack() as sessions:
        yield get


@pytest.fixture(params=["stock classifier", "stock segmenter", "native classifier"])
def exported(request, export_of):
    return export_of(request.param)


def ask(exported, clouds, lengths=None, category=1):
    """Pads as the server does, with the first value."""
    points = np.full((len(clouds), max(map(len, clouds)), 3), np.ravel([*clouds[0], [0] * 3])[0])
    for row, cloud in zip(points, clouds, strict=True):
        row[: len(cloud)] = cloud
    request = {"points": points, "lengths": lengths or list(map(len, clouds))}
    if exported.predictor.description.part_counts:
        request["category"] = np.broadcast_to(category, len(clouds))
    return exported.call(request)


def assert_as_predicted(exported, reply, place, cloud):
    category = 1 if "labels" in reply else None
    expected = exported.predictor.predict(cloud, category=category)
    assert reply["up_axis"][place].decode() == expected.up_axis
    if "labels" in reply:
        assert_array_equal(reply["labels"][place, : len(cloud)], expected.labels)
        assert_allclose(reply["confidence"][place, : len(cloud)], expected.confidence, atol=1e-5)
        assert (reply["labels"][place, len(cloud) :] == -1).all()
    else:
        assert reply["label"][place] == expected.label
        assert reply["name"][place].decode() == expected.name
        assert_allclose(reply["probabilities"][place], expected.probabilities, atol=1e-5)


def test_raw_clouds_of_mixed_sizes_get_the_predictors_answers(exported, random):
    clouds = [shape("tower", random, size) * 1000 + OFFSET for size in (100, 5000, 1, 30, 300)]
    clouds[1][::7, 1] = np.inf
    for batch in (clouds[:1], clouds, clouds[:1]):
        reply = ask(exported, batch)
        for place, cloud in enumerate(batch):
            assert_as_predicted(exported, reply, place, cloud)


def test_a_bad_cloud_gets_minus_one_and_spares_its_batch(exported, random):
    good, other = shape("tower", random, 90), shape("plate", random, 40)
    bad = [(good * np.nan, 90, 1), (good[:0], 0, 1), (np.sign(good - good[0]) * 1.7e308, 90, 1)]
    bad += [(good, length, 1) for length in (-1, 91, 2**31 - 1, -(2**31))]
    if exported.predictor.description.part_counts:
        bad += [(good, 90, category) for category in (-1, 2, 2**31 - 1)]
    clouds, lengths, categories = zip((good, 90, 1), *bad, (other, 40, 1), strict=True)
    reply = ask(exported, clouds, lengths, categories)
    assert_as_predicted(exported, reply, 0, good)
    assert_as_predicted(exported, reply, -1, other)
    labels, scores = ("labels", "confidence") if "labels" in reply else ("label", "probabilities")
    assert (reply[labels][1:-1] == -1).all()
    assert (reply[scores][1:-1] == 0).all()
    assert "name" not in reply or set(reply["name"][1:-1]) == {b""}


def test_a_request_without_points_raises_nothing(exported):
    reply = ask(exported, [np.zeros((0, 3))] * 2)
    assert reply.get("labels", reply.get("label")).tolist() in ([[], []], [-1, -1])


def nodes_of(folder):
    [graph] = saved_model_pb2.SavedModel.FromString(
        (folder / "saved_model.pb").read_bytes()
    ).meta_graphs
    functions = graph.graph_def.library.function
    return [*graph.graph_def.node, *(node for f in functions for node in f.node_def)]


def test_it_holds_the_right_ops_and_each_weight_once_and_no_batch_norm(exported):
    nodes = nodes_of(exported.folder)
    assert any(node.op.startswith("Tfpoint") for node in nodes) == exported.native
    assert not [node.name for node in nodes if node.op == "Rsqrt" and "norm" in node.name]
    assert not [node.name for node in nodes if node.device and "classifier" in node.name]
    constants = sum(node.attr["value"].ByteSize() for node in nodes if node.op == "Const")
    assert 0.9 < constants / (4 * exported.predictor.model.count_params()) < 1.1


def test_the_warm_up_records_run(exported):
    path = exported.folder / "assets.extra" / "tf_serving_warmup_requests"
    records = list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
    assert records
    for record in records:
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        reply = exported.call(inputs, request.model_spec.signature_name)
        assert (reply.get("labels", reply.get("label")) >= 0).all()


def test_it_describes_itself_in_a_file_and_to_a_request(exported):
    text = (exported.folder / "assets.extra" / "tfpoint.json").read_bytes()
    assert exported.call({"request": [0, 0]}, "describe")["description"].tolist() == [text] * 2
    assert signature.parse_description(text) == exported.predictor.description
    names = tuple(entry["name"] for entry in json.loads(text)["classes"])
    assert names == exported.predictor.class_names


WITHOUT_TFPOINT = """
import sys, numpy as np, tensorflow as tf
from tensorflow.python.tools import saved_model_cli
folder, points = sys.argv[1], np.load("points.npy")
serve = tf.saved_model.load(folder).signatures["serving_default"]
np.save("loaded.npy", serve(points=points, lengths=[len(points[0])])["probabilities"])
sys.argv[1:] = "run --tag_set serve --signature_def serving_default --outdir .".split()
sys.argv += ["--dir", folder]
sys.argv += ["--inputs", "points=points.npy", "--input_exprs", f"lengths=[{len(points[0])}]"]
try:
    saved_model_cli.main()
finally:
    assert "tfpoint" not in sys.modules
"""


def test_the_stock_export_runs_without_tfpoint(export_of, random, tmp_path):
    exported, cloud = export_of("stock classifier"), shape("tower", random, 100)
    np.save(tmp_path / "points.npy", cloud[None])
    script = [sys.executable, "-c", WITHOUT_TFPOINT, exported.folder]
    subprocess.run(script, cwd=tmp_path, check=True)
    expected = exported.predictor.predict(cloud).probabilities
    for name in ("loaded.npy", "probabilities.npy"):
        assert_allclose(np.load(tmp_path / name)[0], expected, atol=1e-5)


def own_model(columns=3, extra=lambda x: x):
    points = keras.Input((None, columns))
    x = keras.layers.BatchNormalization()(keras.layers.Dense(4)(points))
    x = keras.layers.Flatten()(layers.TopKPooling(2)(x))
    return as_if_trained(keras.Model(points, extra(keras.layers.Dense(2)(x))))


def own_predictor(extra=lambda x: x, channels=None):
    channels = channels or Channels()
    description = Description("classification", ("12", "4"), None, 16, channels, "z", logits=True)
    return Predictor(own_model(channels.count, extra), description)


def test_the_command_adds_a_version_and_prints_the_servers_command(command, tmp_path):
    tfpoint.save(own_model(), tmp_path / "run", num_points=16)
    base = tmp_path / "my models" / "a;b"
    for name in ("007", "notes"):
        (base / name).mkdir(parents=True)
    status, out, _ = command("export", "run", "--out", "my models/a;b", "--up-axis", "X")
    assert status == 0
    assert sorted(path.name for path in base.iterdir()) == ["007", "8", "notes"]
    assert (base / "8").stat().st_mode == (base / "notes").stat().st_mode
    [line] = [line for line in out.splitlines() if line.startswith("tensorflow_model_server")]
    assert {"--model_name=a_b", f"--model_base_path={base}"} < set(shlex.split(line))
    assert json.loads((base / "8/assets.extra/tfpoint.json").read_text())["up_axis"] == "x"
    assert_one_line(command("export", "run", "--out", base / "8"), "folder above")
    assert_one_line(command("export", "run", "--out", "run/config.json"), "is a file")
    assert_one_line(command("export", "nowhere", "--out", "new"), "nowhere")
    assert not (tmp_path / "new").exists()


def test_channels_and_sizes_reach_the_model_and_the_caller(random, tmp_path):
    channels = Channels(("colors", "intensity"), 1, 255.0, (2.0, 8.0))
    predictor = own_predictor(channels=channels)
    folder = tfpoint.export(predictor, tmp_path)
    content = json.loads((folder / "assets.extra" / "tfpoint.json").read_text())
    ranges = {entry["name"]: entry["range"] for entry in content["channels"]}
    assert list(ranges) == ["x", "y", "z", "red", "green", "blue", "intensity", "other1"]
    assert (ranges["blue"], ranges["intensity"]) == ([0, 1], [0, 255])
    assert content["radius_range"] == [0.5, 32]
    points = random.random((3, 40, 8)) * [5, 5, 5, 1, 1, 1, 255, 1]
    points[1, :, :3] *= 1000
    points[2, :, 7] = 1e300  # No float32 holds it.
    with rehearsal.in_session(folder) as call:
        reply = call({"points": points, "lengths": [40] * 3})
    expected = predictor.predict(points[0])
    assert reply["label"].tolist() == [expected.label, -1, -1]
    assert_allclose(reply["probabilities"][0], expected.probabilities, atol=1e-5)


@tf.function(input_signature=[tf.TensorSpec([None, 2])], autograph=False)
def traced_natively(x):
    return tfpoint.ops.top_k_pool(x[:, None], 1)[:, 0]


def looks_up(x):
    with tf.init_scope():
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0], [1.0]), 0.0)
    return x * table.lookup(tf.constant(0))


def calls_python(x):
    return tf.ensure_shape(tf.numpy_function(np.tanh, [x], tf.float32), x.shape)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x * float(tfpoint.ops.current_backend() == "native"), "differ from the model's"),
        (lambda x: x * np.nan, "no finite scores"),
        (tf.function(lambda x: 2 * x, jit_compile=True), "jit_compile"),
        (traced_natively, "compiled op TfpointTopKPool"),
        (looks_up, "lookup table"),
        (calls_python, "calls Python"),
    ],
)
def test_a_model_that_would_serve_wrongly_leaves_nothing(tmp_path, function, cause):
    predictor = own_predictor(keras.layers.Lambda(function, output_shape=(2,)))
    traced_natively(tf.ones([1, 2]))
    with pytest.raises(InputError, match=cause):
        tfpoint.export(predictor, tmp_path / "models" / "m")
    assert not list(tmp_path.iterdir())


def test_a_model_that_looks_at_its_batch_is_refused(tmp_path):
    predictor = own_predictor(keras.layers.Lambda(lambda x: x - tf.reduce_mean(x, axis=0)))
    with pytest.raises(InputError, match="in any batch"):
        tfpoint.export(predictor, tmp_path, native=True)


def test_a_variable_outside_keras_is_kept(random, tmp_path):
    factor, points = tf.Variable([3.0, -1.0]), random.random((1, 20, 3))
    predictor = own_predictor(keras.layers.Lambda(lambda x: x * factor, output_shape=(2,)))
    with rehearsal.in_session(tfpoint.export(predictor, tmp_path)) as call:
        [scores] = call({"points": points, "lengths": [20]})["probabilities"]
    assert_allclose(scores, predictor.predict(points[0]).probabilities, atol=1e-5)


def test_a_cloud_that_overflows_is_refused_alone(export_of, random):
    good = shape("tower", random, 90)
    huge = np.sign(good - good[0]) * 1.7e308
    [(_, first), (_, second)] = export_of("stock classifier").predictor.each([good, huge])
    assert first.label >= 0
    assert "huge values" in str(second)
    predictor = own_predictor(keras.layers.Lambda(tf.square), Channels(others=1))
    with pytest.raises(InputError, match="no finite scores"):
        predictor.predict(np.column_stack([good, np.full(90, 3e38)]))


KILLED = """
import os, signal, sys, tfpoint
tfpoint.inference.rehearsal.compare = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
tfpoint.export(*sys.argv[1:])
"""


def test_a_killed_export_leaves_no_version(tmp_path):
    run, base = tmp_path / "run", tmp_path / "model"
    tfpoint.save(own_model(), run, num_points=16)
    assert subprocess.run([sys.executable, "-c", KILLED, run, base]).returncode == -signal.SIGKILL
    assert list(base.rglob("saved_model.pb"))
    assert not [path for path in base.iterdir() if path.name.isdigit()]
    assert tfpoint.export(run, base) == base / "1"


def test_a_version_taken_at_the_last_moment_is_left_alone(tmp_path, monkeypatch):
    rename = Path.rename

    def beaten(path, target):
        if target.name == "1":
            (target / "theirs").mkdir(parents=True)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", beaten)
    assert tfpoint.export(own_predictor(), tmp_path) == tmp_path / "2"
    assert [path.name for path in (tmp_path / "1").iterdir()] == ["theirs"]
