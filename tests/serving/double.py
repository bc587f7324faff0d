"""A stand-in for tensorflow_model_server, on loopback. It runs real exports through sessions.

It follows the server's source where a client could notice: versions and labels, batches padded
with each tensor's first value, replies that are not cropped, and one status for a whole batch.
"""

import functools
import json
import re
import ssl
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import json_format, text_format
from tensorflow.core.framework import tensor_pb2
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    model_pb2,
    predict_pb2,
    prediction_service_pb2_grpc,
)
from tensorflow_serving.config import model_server_config_pb2

HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
ROUTE = re.compile(r"/v1/models/([^/:]+)(?:/versions/(\d+)|/labels/(\w+))?(:predict|/metadata)")
FIELDS = {"float32": "float_val", "float64": "double_val", "int32": "int_val", "int64": "int64_val"}
WRAPPED = ("max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads")


class Status(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def read_models(text):
    config = text_format.Parse(text, model_server_config_pb2.ModelServerConfig())
    return {model.name: model for model in config.model_config_list.config}


def read_batching(text):
    """Its proto is not in tensorflow-serving-api. This knows only the fields that we set."""
    settings = dict(zip(WRAPPED, (1000, 0, 10, 2), strict=True), pad=False)
    for line in filter(None, (line.partition("#")[0].strip() for line in text.splitlines())):
        if match := re.fullmatch(rf"({'|'.join(WRAPPED)}) {{ value: (\d+) }}", line):
            settings[match[1]] = int(match[2])
        else:
            assert line == "pad_variable_length_inputs: true", line
            settings["pad"] = True
    return settings


@functools.cache
def load(folder):
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        return session, tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def


def run(session, signature, inputs):
    feeds = {signature.inputs[name].name: array for name, array in inputs.items()}
    try:
        return session.run({name: port.name for name, port in signature.outputs.items()}, feeds)
    except (tf.errors.OpError, ValueError) as error:
        raise Status("INVALID_ARGUMENT", str(error)) from None


def rows_of(inputs):
    sizes = {array.shape[:1] for array in inputs.values()}
    if len(sizes) != 1 or () in sizes:
        raise Status("INVALID_ARGUMENT", "input tensors must have equal 0th-dimension size")
    return sizes.pop()[0]


def merged(arrays, pad):
    largest = np.max([array.shape[1:] for array in arrays], axis=0)
    grown = []
    for array in arrays:
        if (growth := largest - array.shape[1:]).any():
            if not pad:
                raise Status("FAILED_PRECONDITION", "Tensors have different shapes")
            if not array.size:
                raise Status("INVALID_ARGUMENT", "Got empty tensor in batch of non-empty tensors")
            array = np.pad(
                array, [(0, 0), *((0, n) for n in growth)], constant_values=array.flat[0]
            )
        grown.append(array)
    return np.concatenate(grown)


class Batcher:
    """A batch's first request waits for the others, and then runs them all."""

    def __init__(self, settings):
        self.settings, self.changed = settings, threading.Condition()
        self.threads = threading.Semaphore(settings["num_batch_threads"])
        self.open, self.waiting = {}, 0

    def run(self, key, work, inputs):
        most, size, reply = self.settings["max_batch_size"], rows_of(inputs), Future()
        if size > most:
            message = f"Task size {size} is larger than maximum input batch size {most}"
            raise Status("INVALID_ARGUMENT", message)
        with self.changed:
            batch = self.open.get(key)
            if is_first := not batch or self._size(batch) + size > most:
                if self.waiting >= self.settings["max_enqueued_batches"]:
                    raise Status("UNAVAILABLE", "The batch scheduling queue is full")
                batch = self.open[key] = []
                self.waiting += 1
            batch.append((inputs, reply))
            self.changed.notify_all()
            if is_first:
                self.changed.wait_for(
                    lambda: self.open.get(key) is not batch or self._size(batch) == most,
                    self.settings["batch_timeout_micros"] / 1e6,
                )
        if is_first:
            with self.threads:
                with self.changed:
                    self.waiting -= 1
                    if self.open.get(key) is batch:
                        del self.open[key]
                self._run(work, batch)
        return reply.result()

    def _size(self, batch):
        return sum(rows_of(inputs) for inputs, _ in batch)

    def _run(self, work, batch):
        requests, replies = zip(*batch, strict=True)
        pad, start = self.settings["pad"], 0
        try:
            outputs = work({key: merged([r[key] for r in requests], pad) for key in requests[0]})
            if any(np.shape(array)[:1] != (self._size(batch),) for array in outputs.values()):
                raise Status("FAILED_PRECONDITION", "Batched output tensor has a wrong 0th size")
        except Exception as error:
            for reply in replies:
                reply.set_exception(error)
            return
        for request, reply in batch:
            rows = slice(start, start := start + rows_of(request))
            reply.set_result({name: array[rows] for name, array in outputs.items()})


class Double(prediction_service_pb2_grpc.PredictionServiceServicer):
    """`before(signature's name)` precedes each prediction, and may wait or raise a `Status`."""

    def __init__(self, models, batching):
        self.models, self.batcher = read_models(models), Batcher(read_batching(batching))
        self.before = lambda signature: None

    def servable(self, spec):
        """The version's number, session and signatures. It looks at the folder each time."""
        model = self.models.get(spec.name, model_server_config_pb2.ModelConfig())
        folders = Path(model.base_path).iterdir() if model.name else ()
        loaded = sorted(int(folder.name) for folder in folders if folder.name.isdecimal())
        policy = model.model_version_policy
        if not policy.HasField("all"):
            loaded = loaded[-max(policy.latest.num_versions, 1) :]
        wanted = spec.version.value if spec.HasField("version") else None
        if label := spec.version_label:
            if label not in model.version_labels:
                raise Status("INVALID_ARGUMENT", f"Unrecognized servable version label: {label}")
            wanted = model.version_labels[label]
        if not loaded or wanted not in (None, *loaded):
            request = (
                f"Latest({spec.name})" if wanted is None else f"Specific({spec.name}, {wanted})"
            )
            raise Status("NOT_FOUND", f"Servable not found for request: {request}")
        version = loaded[-1] if wanted is None else wanted
        return version, *load(Path(model.base_path, str(version)).resolve())

    def metadata(self, spec):
        version, _, signatures = self.servable(spec)
        return (
            model_pb2.ModelSpec(name=spec.name, version={"value": version}),
            get_model_metadata_pb2.SignatureDefMap(signature_def=signatures),
        )

    def predict(self, spec, read_inputs, unknown_signature):
        name = spec.signature_name or "serving_default"
        self.before(name)
        version, session, signatures = self.servable(spec)
        if name not in signatures:
            raise Status(unknown_signature, f'Serving signature key "{name}" not found.')
        ports = signatures[name].inputs
        inputs = read_inputs({key: tf.as_dtype(port.dtype) for key, port in ports.items()})
        if inputs.keys() != set(ports):
            raise Status("INVALID_ARGUMENT", f"Inputs expected to be in the set {sorted(ports)}")
        if any(array.dtype != tf.as_dtype(ports[key].dtype) for key, array in inputs.items()):
            raise Status("INVALID_ARGUMENT", "An input has the wrong type")
        work = functools.partial(run, session, signatures[name])
        return version, self.batcher.run((session, name), work, inputs)

    def GetModelMetadata(self, request, context):
        with aborting(context):
            if list(request.metadata_field) != ["signature_def"]:
                raise Status("INVALID_ARGUMENT", "must specify at least one metadata_field")
            spec, signatures = self.metadata(request.model_spec)
        response = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=spec)
        response.metadata["signature_def"].Pack(signatures)
        return response

    def Predict(self, request, context):
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        with aborting(context):
            version, outputs = self.predict(
                request.model_spec, lambda _: inputs, "FAILED_PRECONDITION"
            )
        return predict_pb2.PredictResponse(
            model_spec={"name": request.model_spec.name, "version": {"value": version}},
            outputs={name: in_typed_field(array) for name, array in outputs.items()},
        )

    def rest(self, method, path, body):
        route = ROUTE.fullmatch(path)
        if not route or (method == "GET") != (route[4] == "/metadata"):
            raise Status("INVALID_ARGUMENT", f"Malformed request: {method} {path}")
        spec = model_pb2.ModelSpec(name=unquote(route[1]), version_label=route[3])
        if route[2]:
            spec.version.value = int(route[2])
        if method == "GET":
            spec, signatures = (
                json_format.MessageToDict(message, preserving_proto_field_name=True)
                for message in self.metadata(spec)
            )
            return {"model_spec": spec, "metadata": {"signature_def": signatures}}
        request = json.loads(body)
        spec.signature_name = request.get("signature_name", "")

        def read(types):
            given = request["inputs"]
            return {key: from_json(given[key], types[key]) for key in types.keys() & given.keys()}

        outputs = self.predict(spec, read, "INVALID_ARGUMENT")[1]
        lists = {name: array.tolist() for name, array in outputs.items()}
        return {"outputs": lists if len(lists) > 1 else lists.popitem()[1]}


@contextmanager
def aborting(context):
    try:
        yield
    except Status as status:
        context.abort(grpc.StatusCode[status.code], str(status))


def in_typed_field(array):
    return tensor_pb2.TensorProto(
        dtype=tf.as_dtype(array.dtype).as_datatype_enum,
        tensor_shape=tf.TensorShape(array.shape).as_proto(),
        **{FIELDS.get(array.dtype.name, "string_val"): array.ravel().tolist()},
    )


def from_json(values, dtype):
    array = np.array(values)
    if array.dtype.kind not in ("i" if dtype.is_integer else "if"):
        raise Status("INVALID_ARGUMENT", f"JSON Value is not of expected type: {dtype.name}")
    return array.astype(dtype.as_numpy_dtype)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, self.server.double.rest(self.command, self.path, body)
        except Status as error:
            status, reply = HTTP_STATUS[error.code], {"error": str(error)}
        except (ValueError, KeyError) as error:
            status, reply = 400, {"error": f"JSON Parse error: {error}"}
        content = json.dumps(reply, default=bytes.decode, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def listening(double, tls=None):
    """Yields the gRPC and REST ports. With `tls`, both ask for a certificate.

    The real server has TLS for gRPC alone. For REST, this stands for a proxy in front of it.
    """
    server = grpc.server(
        ThreadPoolExecutor(32), options=[("grpc.max_receive_message_length", 2**31 - 1)]
    )
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(double, server)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.double, http.handle_error = double, lambda *_: None  # A client may have given up.
        if tls:
            pair = (tls.key.read_bytes(), tls.cert.read_bytes())
            credentials = grpc.ssl_server_credentials([pair], pair[1], require_client_auth=True)
            port = server.add_secure_port("127.0.0.1:0", credentials)
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls.cert)
            context.load_cert_chain(tls.cert, tls.key)
            context.verify_mode = ssl.CERT_REQUIRED
            http.socket = context.wrap_socket(http.socket, server_side=True)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield port, http.server_port
        finally:
            http.shutdown()
            server.stop(0).wait()
