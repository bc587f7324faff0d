"""A run's model, in a TensorFlow Serving process."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from random import SystemRandom
from typing import Any, Self

import numpy as np

from tfpoint.description import Description
from tfpoint.errors import InputError, ServerError
from tfpoint.inference.labeler import Labeler, Result
from tfpoint.inference.signature import DESCRIBE, PREDICT, parse_description
from tfpoint.inference.sources import Source
from tfpoint.inference.transports import Arrays, Target, Tls, transport_for
from tfpoint.paths import as_path

PathLike = str | os.PathLike[str]
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_TIMEOUT = 0.1, 2.0, 86_400


class Client:
    """Asks a model server what `tfpoint.load` would answer. Threads may share one.

    Args:
        server: `HOST:PORT` for gRPC, or `http://HOST:PORT` or `https://...` for REST.
        model: the model's name there.
        version, label: at most one of them. By default, the highest version at each call.
        timeout: the seconds that one request may take, with its retries.
        retries: of a request that found the server unreachable or its queue full.
        tls: whether gRPC is encrypted. Any of the three files implies it.
        ca_file: the PEM certificates to trust, in place of the public authorities.
        cert_file, key_file: the client's own, for a server that asks for them.
    """

    def __init__(
        self,
        server: str,
        model: str,
        *,
        version: int | None = None,
        label: str | None = None,
        timeout: float = 30,
        retries: int = 3,
        tls: bool = False,
        ca_file: PathLike | None = None,
        cert_file: PathLike | None = None,
        key_file: PathLike | None = None,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= LONGEST_TIMEOUT):
            raise InputError(
                f"The timeout must be over 0 s and at most a day; received {timeout!r}."
            )
        if not (isinstance(retries, int | np.integer) and retries >= 0):
            raise InputError(f"retries must be a whole number from 0; received {retries!r}.")
        self.server, self.timeout, self.retries = server, timeout, retries
        self._target = _checked_target(model, version, label)
        files = [None if file is None else as_path(file) for file in (ca_file, cert_file, key_file)]
        self._transport = transport_for(server, Tls(*files) if tls or any(files) else None)

    def predict(
        self, source: Any, *, up_axis: str | None = None, category: str | int | None = None
    ) -> Any:
        """As `Predictor.predict`. Raises `ServerError` if the server gives no answer."""
        return self.current().predict(source, up_axis=up_axis, category=category)

    def each(
        self, sources: Iterable[Any], up_axis: str | None = None, category: str | int | None = None
    ) -> Iterator[tuple[Source | None, Result | InputError]]:
        """As `Predictor.each`."""
        return self.current().each(sources, up_axis, category)

    def current(self) -> ServedModel:
        """The version that is served now, with its `description` and `class_names`.

        Nothing is kept between calls, since even a version's number may be given to another export.
        """
        # A version that is being replaced may go between the two requests.
        try:
            return self._describe()
        except _Retired:
            return self._describe()

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _describe(self) -> ServedModel:
        version, signatures = self._ask(self._transport.metadata, self._target)
        if DESCRIBE not in signatures:
            raise ServerError(
                f"The {self._target} at {self.server} was not written by tfpoint export: it has no "
                f"signature named {DESCRIBE}.",
                "FAILED_PRECONDITION",
            )
        [texts] = self._predict(version, DESCRIBE, {"request": np.zeros(1, np.int32)}).values()
        return ServedModel(self, version, parse_description(str(texts[0])))

    def _predict(self, version: int, signature: str, inputs: Arrays) -> Arrays:
        request = partial(self._transport.predict, signature=signature, inputs=inputs)
        try:
            return self._ask(request, Target(self._target.model, version))
        except ServerError as error:
            if error.code == "NOT_FOUND":
                raise _Retired(str(error), error.code) from None
            raise

    def _ask[Reply](self, request: Callable[..., Reply], target: Target) -> Reply:
        """Tries again only if the server is away or its queue full. Other failures would recur."""
        deadline, pause, retries = time.monotonic() + self.timeout, FIRST_PAUSE, self.retries
        left = self.timeout
        while True:
            try:
                return request(target, timeout=left)
            except ServerError as error:
                # At random, so that clients which were refused together do not return together.
                wait = pause * SystemRandom().uniform(1, 1.5)
                left = deadline - time.monotonic() - wait
                if error.code != "UNAVAILABLE" or not retries or left <= 0:
                    raise ServerError(self._explain(error, target), error.code) from None
            time.sleep(wait)
            pause, retries = min(2 * pause, LONGEST_PAUSE), retries - 1

    def _explain(self, error: ServerError, target: Target) -> str:
        cause, server = " ".join(str(error).split()).rstrip("."), f"The server at {self.server}"
        if error.code == "DEADLINE_EXCEEDED":
            return f"{server} missed the deadline of {self.timeout:g} s (--timeout): {cause}."
        if error.code == "NOT_FOUND":
            return f"{server} has no {target}: {cause}."
        if error.code == "UNAVAILABLE":
            protocol = "REST" if "://" in self.server else "gRPC"
            return f"{server} is unavailable over {protocol}: {cause}."
        return f"{server} failed a request for the {target}: {cause}."


class ServedModel(Labeler):
    """One `version` of a model. No reply is read with another version's description."""

    def __init__(self, client: Client, version: int, description: Description) -> None:
        super().__init__(description)
        self._client, self.version = client, version

    def _run(
        self, up_axis: str | None, points: np.ndarray, lengths: np.ndarray, category: np.ndarray
    ) -> Arrays:
        inputs = {"points": self._turned(points, up_axis), "lengths": lengths}
        if self.description.part_counts is not None:
            inputs["category"] = category
        outputs = self._send(inputs)
        if up_axis:
            outputs["up_axis"] = np.full(len(points), up_axis)
        # JSON does not say how wide its numbers were.
        for name in outputs.keys() & {"probabilities", "confidence"}:
            outputs[name] = outputs[name].astype(np.float32, copy=False)
        return outputs

    def _turned(self, points: np.ndarray, up_axis: str | None) -> np.ndarray:
        expected = self.description.up_axis
        if up_axis == expected:
            return points
        if up_axis is None or expected is None:
            raise InputError(
                "The served model tries both Y and Z as up, and cannot be told which is right. "
                f"Leave out --up-axis, or export it again with --up-axis {up_axis}."
            )
        columns, signs = self.description.channels.turning(up_axis, expected)
        count = points.shape[-1]
        return points[..., columns[:count]] * signs[:count]

    def _send(self, inputs: Arrays) -> Arrays:
        """Crops what the server padded, and halves a batch that is over its `max_batch_size`."""
        clouds, size, _ = inputs["points"].shape
        try:
            outputs = self._predict(inputs)
        except ServerError as error:
            if clouds == 1 or error.code != "INVALID_ARGUMENT" or "batch size" not in str(error):
                raise
            first, second = (
                self._send({name: array[half] for name, array in inputs.items()})
                for half in (slice(clouds // 2), slice(clouds // 2, None))
            )
            return {name: np.concatenate([first[name], second[name]]) for name in first}
        for name in outputs.keys() & {"labels", "confidence"}:
            outputs[name] = outputs[name][:, :size]
        return outputs

    def _predict(self, inputs: Arrays) -> Arrays:
        try:
            return self._client._predict(self.version, PREDICT, inputs)
        except _Retired:
            successor = self._client.current()
        if successor.description != self.description:
            raise ServerError(
                f"The server at {self._client.server} has replaced version {self.version} with "
                f"{successor.version}, whose inputs or labels differ. Ask again.",
                "ABORTED",
            )
        self.version = successor.version
        return self._client._predict(self.version, PREDICT, inputs)


class _Retired(ServerError):
    """The version that the server named a moment ago is gone."""


def _checked_target(model: str, version: int | None, label: str | None) -> Target:
    if not (isinstance(model, str) and model.strip(".") and model.isprintable()):
        raise InputError(f"The model must be a name; received {model!r}.")
    if version is not None and label is not None:
        raise InputError("Give a version or a label, not both.")
    if not (version is None or (isinstance(version, int | np.integer) and 0 <= version < 2**63)):
        raise InputError(f"The version must be a whole number from 0; received {version!r}.")
    if not (label is None or (isinstance(label, str) and re.fullmatch(r"\w+", label, re.ASCII))):
        raise InputError(f"A label has only letters, digits and _; received {label!r}.")
    return Target(model, None if version is None else int(version), label)
