"""TensorFlow Serving's two protocols, behind one interface."""

import json
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, urlsplit

import numpy as np
import tensorflow as tf

from tfpoint.errors import InputError, ServerError

Arrays = dict[str, np.ndarray]
LARGEST_MESSAGE = 2**31 - 1
HTTP_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Target(NamedTuple):
    """With neither a `version` nor a `label`, the model's highest version."""

    model: str
    version: int | None = None
    label: str | None = None

    def __str__(self) -> str:
        version = f" version {self.version}" * (self.version is not None)
        return f"model {self.model!r}{version}" + f" labelled {self.label!r}" * bool(self.label)


class Metadata(NamedTuple):
    version: int
    signatures: set[str]


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority to trust, and the client's own certificate and key."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def check(self) -> None:
        """A bad file would otherwise look like a server that is down."""
        if bool(self.cert_file) != bool(self.key_file):
            raise InputError("A client's certificate needs both --cert-file and --key-file.")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca_file:
                wanted = f"{self.ca_file} as a PEM certificate"
                context.load_verify_locations(self.ca_file)
            if self.cert_file:
                wanted = f"{self.cert_file} and {self.key_file} as a PEM certificate and its key"
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise InputError(f"Cannot read {wanted}: {error.strerror}") from None


class Transport(Protocol):
    """Each call is one try. It raises `ServerError`, with the cause alone as its message."""

    def metadata(self, target: Target, timeout: float) -> Metadata: ...

    def predict(self, target: Target, signature: str, inputs: Arrays, timeout: float) -> Arrays: ...

    def close(self) -> None: ...


def transport_for(server: str, tls: Tls | None) -> Transport:
    """gRPC for `HOST:PORT`, and REST for a URL."""
    try:
        url = urlsplit(server if "://" in server else f"//{server}")
        is_grpc = bool(url.port) and not url.scheme and url.netloc == server
        valid = bool(url.hostname) and (is_grpc or url.scheme in ("http", "https"))
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s?#@]", server):
        raise InputError(
            "The server must be HOST:PORT for gRPC, or http://HOST:PORT or https://HOST:PORT for "
            f"REST; received {server!r}."
        )
    if tls and url.scheme == "http":
        raise InputError(f"TLS was asked for, but {server} is plain HTTP. Use https://.")
    if tls:
        tls.check()
    return Grpc(server, tls) if is_grpc else Rest(server, tls or Tls())


class Grpc:
    def __init__(self, server: str, tls: Tls | None) -> None:
        import grpc
        from tensorflow_serving.apis import prediction_service_pb2_grpc

        options = {
            "grpc.max_receive_message_length": LARGEST_MESSAGE,
            # By default, a server that is back may go unnoticed for two minutes.
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 500,
        }.items()
        if tls:
            files = (tls.ca_file, tls.key_file, tls.cert_file)
            credentials = grpc.ssl_channel_credentials(*(f and f.read_bytes() for f in files))
            self._channel = grpc.secure_channel(server, credentials, list(options))
        else:
            self._channel = grpc.insecure_channel(server, list(options))
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def metadata(self, target: Target, timeout: float) -> Metadata:
        from tensorflow_serving.apis import get_model_metadata_pb2 as messages

        request = messages.GetModelMetadataRequest(metadata_field=["signature_def"])
        response = self._call(self._stub.GetModelMetadata, request, target, timeout)
        signatures = messages.SignatureDefMap()
        response.metadata["signature_def"].Unpack(signatures)
        return Metadata(response.model_spec.version.value, set(signatures.signature_def))

    def predict(self, target: Target, signature: str, inputs: Arrays, timeout: float) -> Arrays:
        from tensorflow_serving.apis import predict_pb2

        if (size := sum(array.nbytes for array in inputs.values())) > LARGEST_MESSAGE - 2**16:
            raise ServerError(f"a request of {size / 2**30:.1f} GiB is over gRPC's limit of 2")
        request = predict_pb2.PredictRequest(model_spec={"signature_name": signature})
        for name, array in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
        response = self._call(self._stub.Predict, request, target, timeout)
        arrays = {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}
        return {
            name: np.char.decode(array.astype(bytes), "utf-8") if array.dtype == object else array
            for name, array in arrays.items()
        }

    def close(self) -> None:
        self._channel.close()

    def _call(self, method: Callable, request: Any, target: Target, timeout: float) -> Any:
        import grpc

        request.model_spec.name = target.model
        if target.version is not None:
            request.model_spec.version.value = target.version
        elif target.label:
            request.model_spec.version_label = target.label
        try:
            return method(request, timeout=timeout)
        except grpc.RpcError as error:
            cause = re.sub(r".*last error: \w+: (ipv.:\S+: )?", "", error.details() or "no reason")
            raise ServerError(cause, error.code().name) from None


class Rest:
    def __init__(self, url: str, tls: Tls) -> None:
        import requests

        self._url, self._session = url.rstrip("/"), requests.Session()
        self._verify = str(tls.ca_file) if tls.ca_file else True
        self._identity = (str(tls.cert_file), str(tls.key_file)) if tls.cert_file else None

    def metadata(self, target: Target, timeout: float) -> Metadata:
        def read(reply: Any) -> Metadata:
            signatures = reply["metadata"]["signature_def"]["signature_def"]
            return Metadata(int(reply["model_spec"]["version"]), set(signatures))

        return self._call(f"{self._path(target)}/metadata", None, read, timeout)

    def predict(self, target: Target, signature: str, inputs: Arrays, timeout: float) -> Arrays:
        def read(reply: Any) -> Arrays:
            outputs = reply["outputs"]
            # The server leaves out the name of a sole output.
            named = outputs if isinstance(outputs, dict) else {"output": outputs}
            return {name: np.array(values) for name, values in named.items()}

        lists = {name: array.tolist() for name, array in inputs.items()}
        # Unlike requests' own encoder, this one writes NaN and Infinity, which the server reads.
        body = json.dumps({"signature_name": signature, "inputs": lists}, separators=(",", ":"))
        return self._call(f"{self._path(target)}:predict", body.encode(), read, timeout)

    def close(self) -> None:
        self._session.close()

    def _path(self, target: Target) -> str:
        path = f"/v1/models/{quote(target.model, safe='')}"
        if target.version is not None:
            return f"{path}/versions/{target.version}"
        return f"{path}/labels/{target.label}" if target.label else path

    def _call(self, path: str, body: bytes | None, read: Callable, timeout: float) -> Any:
        import requests
        from urllib3 import Timeout

        # A plain number would give connecting and waiting that long each.
        try:
            response = self._session.request(
                "GET" if body is None else "POST",
                self._url + path,
                data=body,
                headers={"Content-Type": "application/json"},
                timeout=Timeout(total=timeout),  # type: ignore[arg-type]
                allow_redirects=False,
                verify=self._verify,
                cert=self._identity,
            )
        except requests.Timeout:
            raise ServerError("timed out", "DEADLINE_EXCEEDED") from None
        except requests.RequestException as error:
            raise _failure(error) from None
        try:
            reply = json.loads(response.content)
            if response.status_code == 200:
                return read(reply)
            cause, code = str(reply["error"]), HTTP_CODES.get(response.status_code, "UNKNOWN")
        except ValueError, KeyError, TypeError:
            cause = f"HTTP {response.status_code}, with a body that is not TensorFlow Serving's"
            # Only a proxy's word that the server is away or slow says anything about the server.
            code = (
                HTTP_CODES[response.status_code]
                if 502 <= response.status_code <= 504
                else "UNKNOWN"
            )
        raise ServerError(cause, code)


def _failure(error: BaseException) -> ServerError:
    """requests wraps the cause several times over."""
    while inner := error.__cause__ or error.__context__:
        error = inner
        if isinstance(error, OSError):
            break
    if isinstance(error, TimeoutError):
        return ServerError("timed out", "DEADLINE_EXCEEDED")
    cause = error.strerror if isinstance(error, OSError) else "the reply is not HTTP"
    return ServerError(cause or str(error), "UNAVAILABLE")
