"""The client over real gRPC and HTTP. Each answer is held to the predictor's."""

import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from double import Status
from numpy.testing import assert_allclose
from own_files import shape, write_table
from servers import BATCHING, double_server, models_config, wait_until
from support import assert_one_line

import tfpoint
from tfpoint import Client
from tfpoint.errors import InputError, ServerError
from tfpoint.inference.transports import Target, transport_for

pytestmark = pytest.mark.xdist_group("serving")
# A batch runs once it has two clouds, and no sooner.
IN_PAIRS = """
max_batch_size { value: 2 }
batch_timeout_micros { value: 60000000 }
pad_variable_length_inputs: true
"""


def assert_same(found, expected):
    assert type(found) is type(expected)
    for name, value in vars(expected).items():
        ours = getattr(found, name)
        assert type(ours) is type(value), name
        if isinstance(value, np.ndarray | float):
            assert_allclose(ours, value, rtol=0, atol=1e-4, err_msg=name, strict=True)
        else:
            assert ours == value, name


def assert_all_same(found, expected):
    for pair in zip(found, expected, strict=True):
        assert_same(*pair)


def clouds(random, *sizes):
    return [shape(("tower", "plate")[size % 2], random, size) for size in sizes]


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


def publish(base, version, model):
    base.mkdir(exist_ok=True)
    (base / str(version)).symlink_to(model.folder)
    return base


@pytest.mark.parametrize(("name", "category"), [("chairs", None), ("either", None), ("parts", 1)])
def test_results_are_the_predictors(address, served, random, tmp_path, name, category):
    sources = clouds(random, 1, 5000, *range(20, 38))
    sources[2][[3, 7]] = [[np.nan], [-np.inf]]
    sources.append(write_table(tmp_path / "scan.csv", sources[3]))
    expected = served[name].predictor.predict(sources, category=category)
    with Client(address, name) as client:
        assert_all_same(client.predict(sources, category=category), expected)
        assert_same(client.predict(sources[-1], category=category), expected[-1])


def test_a_bad_cloud_is_refused_and_the_others_answered(address, served, random):
    good = np.c_[shape("tower", random), random.normal(size=(80, 3))]
    sources = [good, np.full((5, 6), np.nan), good[:0], good * 1000, good[:, :3], good[:50]]
    found, expected = (
        [result for _, result in labeler.each(sources)]
        for labeler in (Client(address, "sized"), served["sized"].predictor)
    )
    assert [isinstance(result, InputError) for result in found].count(True) == 4
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours, theirs)
        assert not isinstance(ours, InputError) or ours.args == theirs.args


def test_another_up_axis_turns_points_and_normals(address, served, random):
    z_up = np.c_[shape("tower", random), random.normal(size=(80, 3))]
    y_up = z_up[:, [0, 2, 1, 3, 5, 4]] * [1, 1, -1, 1, 1, -1]
    expected, client = served["sized"].predictor.predict(z_up), Client(address, "sized")
    result = client.predict(y_up, up_axis="Y")
    assert result.up_axis == "y"
    assert_allclose(result.probabilities, expected.probabilities, atol=1e-4)
    assert abs(client.predict(y_up).probabilities - expected.probabilities).max() > 1e-3
    with pytest.raises(InputError, match="export it again with --up-axis y"):
        Client(address, "either").predict(y_up, up_axis="y")


def test_a_reply_over_4_mib(server, served, random):
    points = np.tile(shape("tower", random, 100), (9000, 1))
    result = Client(server.grpc, "parts", timeout=300).predict(points, category="mug")
    assert result.confidence.nbytes + len(result.labels) > 2**22
    assert (result.labels.reshape(-1, 100) == result.labels[:100]).all()
    assert result.labels.min() >= 0


def test_requests_that_the_server_pads(start, all_models, served, protocol, random):
    address = getattr(start(all_models, IN_PAIRS), protocol)
    client, predictor = Client(address, "parts"), served["parts"].predictor
    short, long = clouds(random, 100, 300)
    found = together(
        lambda: client.predict(short, category=0), lambda: client.predict(long, category=1)
    )
    assert_same(found[0], predictor.predict(short, category=0))
    assert_same(found[1], predictor.predict(long, category=1))

    def stranger(points, length, category):
        inputs = {"lengths": np.int32([length]), "category": np.int32([category])}
        with closing(transport_for(address, None)) as transport:
            inputs["points"] = points[None]
            return transport.predict(Target("parts"), "serving_default", inputs, 60)["labels"]

    model = together(client.current, client.current)[0]
    for bad in [(short * np.nan, 100, 0), (short, -1, 0), (short, 301, 0), (short, 100, 2)]:
        labels, result = together(
            lambda bad=bad: stranger(*bad), lambda: model.predict(long, category=1)
        )
        assert labels.tolist() == [[-1] * 300]
        assert_same(result, found[1])


def test_a_strangers_wrong_columns_fail_the_batch(start, all_models, protocol, random):
    address = getattr(start(all_models, IN_PAIRS), protocol)
    client, stranger = Client(address, "chairs"), transport_for(address, None)
    model = together(client.current, client.current)[0]
    inputs = {"points": random.random((1, 9, 4)), "lengths": np.int32([9])}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(stranger.predict, Target("chairs"), "serving_default", inputs, 60)
        with pytest.raises(ServerError, match="failed a request for the model 'chairs' version 1"):
            model.predict(shape("tower", random))


def test_a_server_with_a_small_batch_limit(start, all_models, served, protocol, random):
    address = getattr(start(all_models, "max_batch_size { value: 3 }"), protocol)
    sources = clouds(random, *range(30, 41))
    expected = served["chairs"].predictor.predict(sources)
    assert_all_same(Client(address, "chairs").predict(sources), expected)


def test_threads_share_a_client(address, served, random):
    sources = clouds(random, *random.integers(1, 400, 32))
    with Client(address, "parts") as client, ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda cloud: client.predict(cloud, category=1), sources))
    assert_all_same(found, served["parts"].predictor.predict(sources, category=1))


def test_versions_and_labels(start, served, protocol, random, tmp_path):
    publish(tmp_path, 1, served["chairs"])
    publish(tmp_path, 2, served["either"])
    policy = 'model_version_policy { all {} } version_labels { key: "stable" value: 1 }'
    address = getattr(start(models_config({"m": tmp_path}, {"m": policy})), protocol)
    cloud = shape("tower", random)
    for choice, name in [
        ({}, "either"),
        ({"version": 1}, "chairs"),
        ({"label": "stable"}, "chairs"),
    ]:
        result = Client(address, "m", **choice).predict(cloud)
        assert_same(result, served[name].predictor.predict(cloud))
    for choice, cause in [({"version": 7}, "no model 'm' version 7"), ({"label": "new"}, "'new'")]:
        with pytest.raises(ServerError, match=cause):
            Client(address, "m", **choice).predict(cloud)


def test_a_new_version_is_never_read_as_the_old(start, served, protocol, random, tmp_path):
    address = getattr(start(models_config({"m": publish(tmp_path, 1, served["chairs"])})), protocol)
    client, cloud = Client(address, "m"), shape("tower", random)
    held, old = client.current(), client.predict(cloud)

    def is_gone(version):
        try:
            Client(address, "m", version=version).current()
        except ServerError as error:
            return error.code == "NOT_FOUND"

    publish(tmp_path, 2, served["chairs"])
    wait_until(lambda: is_gone(1))
    assert_same(held.predict(cloud), old)
    assert held.version == 2

    publish(tmp_path, 3, served["either"])
    wait_until(lambda: is_gone(2))
    assert_same(client.predict(cloud), served["either"].predictor.predict(cloud))
    with pytest.raises(ServerError, match="replaced version 2 with 3"):
        held.predict(cloud)


def test_a_model_that_tfpoint_did_not_export(start, protocol, tmp_path):
    identity = tf.function(lambda x: x, input_signature=[tf.TensorSpec([None])], autograph=False)
    tf.saved_model.save(tf.Module(), tmp_path / "1", identity)
    with pytest.raises(ServerError, match="not written by tfpoint export"):
        Client(getattr(start(models_config({"m": tmp_path})), protocol), "m").current()


def test_tls(start, all_models, served, protocol, random, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificate")
    tls = SimpleNamespace(cert=tmp_path / "cert.pem", key=tmp_path / "key.pem")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True
    )
    address = getattr(start(all_models, tls=tls), protocol)
    if address.startswith("http:"):
        pytest.skip("the real server has no TLS for REST")
    cloud, own = shape("tower", random), {"cert_file": tls.cert, "key_file": tls.key}
    result = Client(address, "chairs", ca_file=tls.cert, **own).predict(cloud)
    assert_same(result, served["chairs"].predictor.predict(cloud))
    with pytest.raises(ServerError, match=r"(?i)certificate.verify.failed"):
        Client(address, "chairs", retries=0, **own).predict(cloud)
    with pytest.raises(ServerError, match="unavailable"):
        Client(address, "chairs", retries=0, ca_file=tls.cert).predict(cloud)


def test_query_prints_and_writes_what_predict_does(command, address, served, random, tmp_path):
    for number, cloud in enumerate(clouds(random, 50, 201)):
        write_table(tmp_path / "in" / f"{number}.csv", cloud)
    (tmp_path / "in" / "bad.ply").write_text("<html>")
    options = ["in", "--json", "--category", "lamp", "--format", "ply", "--out", "out"]
    expected = command("predict", served["parts"].run, *options)
    (tmp_path / "out").rename(tmp_path / "local")
    assert command("query", "--server", address, "--model", "parts", *options) == expected
    assert (expected[0], expected[1].count("\n")) == (1, 2)
    ours, theirs = (tfpoint.io.read(tmp_path / name / "1.ply") for name in ("out", "local"))
    assert ours.labels.tolist() == theirs.labels.tolist()


def test_failures_get_one_line(command, server, address, protocol):
    def query(address, model="chairs"):
        return command("query", "a.ply", "--server", address, "--model", model, "--retries", "0")

    assert_one_line(query(address, "chiars"), "has no model 'chiars'")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"{address.rpartition(':')[0]}:{closed.getsockname()[1]}"
        result = query(down)
    assert_one_line(result, f"{down} is unavailable")
    assert "Connection refused" in result[2]
    mixed_up = (
        server.rest.removeprefix("http://") if protocol == "grpc" else f"http://{server.grpc}"
    )
    assert_one_line(query(mixed_up), "is unavailable over")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"server": "127.0.0.1"}, "HOST:PORT"),
        ({"server": "127.0.0.1:99999"}, "HOST:PORT"),
        ({"server": "ftp://127.0.0.1:1"}, "HOST:PORT"),
        ({"server": "http://127.0.0.1:1", "tls": True}, "plain HTTP"),
        ({"model": ""}, "must be a name"),
        ({"version": 1, "label": "stable"}, "not both"),
        ({"version": -1}, "version must"),
        ({"label": "a/b"}, "label has only"),
        ({"timeout": float("nan")}, "timeout must"),
        ({"retries": -1}, "retries must"),
        ({"ca_file": "absent.pem"}, "absent.pem"),
        ({"ca_file": __file__}, "PEM certificate"),
        ({"cert_file": __file__}, "--key-file"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(InputError, match=cause):
        Client(**{"server": "127.0.0.1:1", "model": "m"} | options)


# Only the double can be told to fail.


@pytest.fixture
def faulty(all_models, protocol):
    """A server whose next predictions raise its `faults`, or call them. It counts the `tries`."""
    with double_server(None, all_models, BATCHING, None) as server:
        state = SimpleNamespace(address=getattr(server, protocol), faults=[], tries=0)

        def before(signature):
            if signature == "serving_default":
                state.tries += 1
                fault = state.faults.pop(0) if state.faults else lambda: None
                if isinstance(fault, str):
                    raise Status(fault, "the server's\nreason")
                fault()

        server.double.before = before
        yield state


def test_a_full_queue_is_tried_again(faulty, served, random):
    client, cloud = Client(faulty.address, "chairs", retries=1), shape("tower", random)
    faulty.faults += ["UNAVAILABLE"] * 3
    with pytest.raises(ServerError, match=r"unavailable.*the server's reason"):
        client.predict(cloud)
    assert faulty.tries == 2
    assert_same(client.predict(cloud), served["chairs"].predictor.predict(cloud))


def test_other_failures_are_not(faulty, random):
    client = Client(faulty.address, "chairs")
    codes = ["INVALID_ARGUMENT", "INTERNAL", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"]
    for tries, code in enumerate(codes, 1):
        faulty.faults.append(code)
        with pytest.raises(ServerError, match="the server's reason") as caught:
            client.predict(clouds(random, 5, 6))
        assert (caught.value.code, faulty.tries) == (code, tries)


def test_the_deadline_ends_a_wait_and_the_retries(faulty, random):
    client, released = Client(faulty.address, "chairs", retries=1000), threading.Event()
    model, cloud = client.current(), shape("tower", random)
    client.timeout = 0.3
    faulty.faults.append(lambda: released.wait(60))
    with pytest.raises(ServerError, match=r"missed the deadline of 0\.3 s"):
        model.predict(cloud)
    released.set()
    faulty.faults += ["UNAVAILABLE"] * 1000
    with pytest.raises(ServerError):
        model.predict(cloud)
    assert faulty.tries <= 4
