"""Starts the double or a real tensorflow_model_server, from the same configuration."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from double import Double, listening

SERVING = Path(__file__).parents[2] / "serving"
BATCHING = (SERVING / "batching.config").read_text()
BINARY = "tensorflow_model_server"


class Server(NamedTuple):
    """The addresses that `tfpoint.Client` takes, and the double if it is one."""

    grpc: str
    rest: str
    double: Double | None = None


def models_config(bases, options=None):
    """`bases` gives each model's folder, and `options` any further fields of it."""
    entries = [
        f'config {{ name: "{name}" base_path: "{base}" model_platform: "tensorflow" '
        f"{(options or {}).get(name, '')} }}"
        for name, base in bases.items()
    ]
    return f"model_config_list {{ {' '.join(entries)} }}"


def wait_until(condition):
    """A real server takes a while to start, and looks for new versions once a second."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def double_server(_, models, batching, tls):
    double = Double(models, batching)
    with listening(double, tls) as (grpc, rest):
        yield Server(f"127.0.0.1:{grpc}", f"http{'s' * bool(tls)}://127.0.0.1:{rest}", double)


@contextmanager
def real_server(folder, models, batching, tls):
    files = {"model_config_file": models, "batching_parameters_file": batching}
    if tls:
        key, cert = (json.dumps(path.read_text()) for path in (tls.key, tls.cert))
        files["ssl_config_file"] = (
            f"server_key: {key} server_cert: {cert} custom_ca: {cert} client_verify: true"
        )
    for name, text in files.items():
        (folder / name).write_text(text)
    with socket.socket() as first, socket.socket() as second:
        for free in (first, second):
            free.bind(("127.0.0.1", 0))
        grpc, rest = (free.getsockname()[1] for free in (first, second))
    command = [BINARY, f"--port={grpc}", f"--rest_api_port={rest}", "--enable_batching"]
    command += [f"--{name}={folder / name}" for name in files]
    command += ["--allow_version_labels_for_unavailable_models"]
    # Warm-up records wait for their batches too.
    command += [f"--enable_model_warmup={str(batching == BATCHING).lower()}"]

    def is_up():
        assert process.poll() is None, f"{BINARY} ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", rest)):
            return True

    with subprocess.Popen(command) as process:
        try:
            wait_until(is_up)
            yield Server(f"127.0.0.1:{grpc}", f"http://127.0.0.1:{rest}")
        finally:
            process.kill()
