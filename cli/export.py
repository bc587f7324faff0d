"""`tfpoint export`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .startup import import_tensorflow_quietly


def export(
    run: Annotated[Path, Argument(help="A training's folder.")],
    out: Annotated[Path, Option(help="The model's folder. Each export adds a version to it.")],
    native: Annotated[
        bool, Option("--native", help="Keep the compiled ops, for a server built with them.")
    ] = False,
    up_axis: options.UpAxis = None,
) -> None:
    """Write a SavedModel for tensorflow_model_server, and print the command that serves it."""
    import_tensorflow_quietly()
    import tfpoint
    from tfpoint.training.tables import printable

    version = tfpoint.export(run, out, native=native, up_axis=up_axis)
    base = version.parent.resolve()
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", base.name) or "model"  # It is part of a URL.
    command = ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501"]
    command += [f"--model_name={name}", f"--model_base_path={base}"]
    server = "a server built with tfpoint's ops" if native else "the stock server"
    print(printable(f"Wrote {version}."))
    print(f"Serve it with {server}, which listens on all interfaces and has no authentication:")
    print(printable(shlex.join(command)))
