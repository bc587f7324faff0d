"""`tfpoint info` and `tfpoint build`."""

import platform
import sys

import typer

from .startup import import_tensorflow_quietly


def info() -> None:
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
        "GPU": ", ".join(gpus) or "none",
    }
    for name, value in facts.items():
        print(f"{name + ':':<14}{value}")


def build() -> None:
    """Compile the ops again, and show the compiler's output."""
    import_tensorflow_quietly()
    from tfpoint_custom_ops import builder, cache

    try:
        print(cache.rebuild(lambda line: print(line, file=sys.stderr)))
    except builder.BuildError as error:
        raise typer.TyperException(f"The ops were not built: {error}.") from None
