"""`tfpoint info` and `tfpoint build`."""

import platform
import sys
from typing import Annotated

import typer

from .startup import import_tensorflow_quietly


def info(
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Also compare every op, on every device, with the portable backend."
        ),
    ] = False,
) -> None:
    """Show the versions, the backend, the vector width and the GPUs."""
    import_tensorflow_quietly()
    import keras
    import tensorflow as tf

    import tfpoint
    from tfpoint.ops.native import library

    gpus = [
        tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
        for gpu in tf.config.get_visible_devices("GPU")
    ]
    facts = {
        "tfpoint": tfpoint.__version__,
        "TensorFlow": tf.__version__,
        "Keras": keras.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "backend": tfpoint.ops.current_backend(),
        "library": library.PATH or "none",
        "vector width": f"{library.vector_bits()} bits" if library.is_loaded() else "none",
        "CUDA kernels": "built" if library.has_cuda() else "not built",
        "GPU": ", ".join(gpus) or "none",
    }
    for name, value in facts.items():
        print(f"{name + ':':<15}{value}")
    if check:
        _check_ops()


def _check_ops() -> None:
    from tfpoint.ops.self_check import compare_backends

    faults = 0
    for device, backend, name, agrees in compare_backends():
        print(f"{device} {backend:<9}{name:<23}{'ok' if agrees else 'DIFFERS'}")
        faults += not agrees
    if faults:
        raise typer.TyperException(f"{faults} of the ops differ from the portable backend.")


def build() -> None:
    """Compile the ops again, and show the compiler's output."""
    import_tensorflow_quietly()
    from tfpoint_custom_ops import builder, cache

    try:
        print(cache.rebuild(lambda line: print(line, file=sys.stderr)))
    except builder.BuildError as error:
        raise typer.TyperException(f"The ops were not built: {error}.") from None
