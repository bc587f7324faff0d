"""Made-up requests, which warm a server up and show that an export answers as its run does."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.util import deprecation

from tfpoint.description import Description
from tfpoint.errors import InputError
from tfpoint.inference import signature
from tfpoint.inference.predictor import Predictor
from tfpoint.inference.results import Classification, Segmentation

Arrays = dict[str, np.ndarray]

# How far a score may be from the predictor's: in float32, and with 16-bit arithmetic.
TOLERANCE, MIXED_TOLERANCE = 2e-3, 0.1


def requests(description: Description) -> list[Arrays]:
    """One cloud each, of fewer points than the model takes and of more."""
    random, channels = np.random.default_rng(0), description.channels
    radius = np.sqrt(np.prod(channels.radii)) if channels.radii else 1000
    made = []
    for size in (description.num_points // 2 + 1, description.num_points + 100):
        points = (
            random.random((1, size, channels.raw_count)) / channels.scales()[: channels.raw_count]
        )
        directions = random.standard_normal((size, 3))
        surface = directions / np.linalg.norm(directions, axis=1, keepdims=True) * (1, 0.7, 0.4)
        points[..., :3] = (surface + 5) * radius
        request = {"points": points, "lengths": np.array([size], np.int32)}
        if description.part_counts is not None:
            request["category"] = np.array([len(description.class_names) - 1], np.int32)
        made.append(request)
    return made


def write_warm_up(path: Path, requests: list[Arrays]) -> None:
    from tensorflow_serving.apis import prediction_log_pb2

    with tf.io.TFRecordWriter(str(path)) as records:
        for arrays in requests:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature.PREDICT
            for name, array in arrays.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
            records.write(log.SerializeToString())


@contextmanager
def in_session(folder: Path) -> Iterator[Callable[..., Arrays]]:
    """Loads an export as the server does, and yields `call(inputs, signature's name)`."""
    with closing(tf.compat.v1.Session(graph=tf.Graph())) as session:
        with session.graph.as_default(), deprecation.silence():
            loaded = tf.compat.v1.saved_model.load(session, [tf.saved_model.SERVING], str(folder))

        def call(inputs: Arrays, name: str = signature.PREDICT) -> Arrays:
            ports = loaded.signature_def[name]
            fetches = {key: port.name for key, port in ports.outputs.items()}
            return session.run(fetches, {ports.inputs[key].name: inputs[key] for key in inputs})

        yield call


def compare(
    folder: Path, requests: list[Arrays], predictor: Predictor, up_axis: str | None
) -> None:
    """Raises unless the export in `folder` answers `requests` as `predictor` does."""
    with in_session(folder) as call:
        alone, together = [call(request) for request in requests], call(_batch(requests))
    tolerance = MIXED_TOLERANCE if _is_mixed(predictor.model) else TOLERANCE
    for place, request in enumerate(requests):
        category = int(request["category"][0]) if "category" in request else None
        expected = predictor.predict(request["points"][0], up_axis=up_axis, category=category)
        gap = np.max([_gap(alone[place], 0, expected), _gap(together, place, expected)])
        if not gap <= tolerance:
            raise InputError(
                f"The export's scores differ from the model's by {gap:.2g}, so it was not kept. "
                "A model must give a cloud the same finite scores on every call and in any batch."
            )


def _batch(requests: list[Arrays]) -> Arrays:
    size = max(request["points"].shape[1] for request in requests)

    def padded(array: np.ndarray) -> np.ndarray:
        if array.ndim == 1:
            return array
        return np.pad(array, [(0, 0), (0, size - array.shape[1]), (0, 0)], constant_values=1)

    return {key: np.concatenate([padded(each[key]) for each in requests]) for key in requests[0]}


def _is_mixed(layer: keras.Layer) -> bool:
    inner = getattr(layer, "layers", ())
    return layer.compute_dtype in ("float16", "bfloat16") or any(map(_is_mixed, inner))


def _gap(replies: Arrays, place: int, expected: Classification | Segmentation) -> float:
    """Rounding may tip a tie between up axes or labels, but hardly changes the winner's score."""
    reply = {name: array[place] for name, array in replies.items()}
    same_axis = reply["up_axis"] == expected.up_axis.encode()
    if isinstance(expected, Classification):
        if not same_axis:
            return abs(reply["probabilities"].max() - expected.probability)
        return np.abs(reply["probabilities"] - expected.probabilities).max()
    labels, confidence = (reply[key][: len(expected.labels)] for key in ("labels", "confidence"))
    gaps = confidence - expected.confidence
    if not same_axis:
        return abs(gaps.mean())
    return np.max([np.abs(gaps).max(), np.mean(labels != expected.labels) / 10])
