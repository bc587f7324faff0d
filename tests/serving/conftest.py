import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import keras
import pytest
from servers import BATCHING, BINARY, double_server, models_config, real_server

import tfpoint
from tfpoint.description import Channels, Description
from tfpoint.inference import Predictor


def classifier(names, channels, up_axis):
    points = keras.Input((None, channels.count))
    features = keras.layers.Dense(16, "relu")(points)
    scores = keras.layers.Dense(len(names))(20 * keras.ops.mean(features, axis=1))
    description = Description("classification", names, None, 64, channels, up_axis, logits=True)
    return Predictor(keras.Model(points, scores), description)


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """Tiny models by name, each with its `predictor`, and the `folder` of its export."""
    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("served")
    segmenter = tfpoint.models.OECNNSegmenter(5, 2, widths=[4])
    tfpoint.save(
        segmenter, folder / "run", class_names=["Mug", "Lamp"], part_counts=[2, 3], num_points=32
    )
    predictors = {
        "chairs": classifier(("stool", "fåtölj"), Channels(), "z"),
        "either": classifier(("30", "10", "20"), Channels(), None),
        "sized": classifier(("s", "l"), Channels(("normals",), radii=(200, 800)), "z"),
        "parts": tfpoint.load(folder / "run"),
    }
    return {
        name: SimpleNamespace(
            predictor=predictor, folder=tfpoint.export(predictor, folder / name), run=folder / "run"
        )
        for name, predictor in predictors.items()
    }


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("no_proxy", "no_grpc_proxy"):
            patch.setenv(name, "127.0.0.1")
        yield


@pytest.fixture(scope="module", params=["double", *["real"] * bool(shutil.which(BINARY))])
def start(request, tmp_path_factory):
    """Call it to start a server: the double, and then the real one if it is on PATH."""
    server = real_server if request.param == "real" else double_server
    with ExitStack() as running:
        yield lambda models, batching=BATCHING, tls=None: running.enter_context(
            server(tmp_path_factory.mktemp("server"), models, batching, tls)
        )


@pytest.fixture(scope="module")
def all_models(served):
    return models_config({name: model.folder.parent for name, model in served.items()})


@pytest.fixture(scope="module")
def server(start, all_models):
    return start(all_models)


@pytest.fixture(params=["grpc", "rest"])
def protocol(request):
    return request.param


@pytest.fixture
def address(server, protocol):
    return getattr(server, protocol)
