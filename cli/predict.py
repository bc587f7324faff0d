"""`tfpoint predict` and `tfpoint query`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Exit, Option

from . import options
from .messages import print_error
from .startup import import_tensorflow_quietly

if TYPE_CHECKING:
    from tfpoint.inference.labeler import Labeler

Files = Annotated[list[Path], Argument(help="Point clouds, meshes, or folders of them.")]
AsJson = Annotated[bool, Option("--json", help="Print a JSON object for each file.")]
Out = Annotated[
    Path | None,
    Option(
        help="A folder for labelled clouds, predictions.csv and pictures. Default: "
        "predictions, if there are clouds or pictures to write."
    ),
]
FileFormat = Annotated[
    Literal["ply", "las", "laz", "csv"] | None,
    Option("--format", case_sensitive=False, help="Of labelled clouds. Default: the input's."),
]
Png = Annotated[bool, Option("--png", help="Also draw each result.")]
Category = Annotated[
    str | None, Option(help="The objects' category, for a segmenter that takes one.")
]


def predict(
    run: Annotated[Path, Argument(help="A training's folder.")],
    files: Files,
    as_json: AsJson = False,
    out: Out = None,
    file_format: FileFormat = None,
    png: Png = False,
    up_axis: options.UpAxis = None,
    category: Category = None,
) -> None:
    """Label each file, or each of its points."""
    import_tensorflow_quietly()
    import tfpoint

    _label(tfpoint.load(run), files, as_json, out, file_format, png, up_axis, category)


def query(
    files: Files,
    server: Annotated[
        str, Option(help="HOST:PORT for gRPC, or http://HOST:PORT or https://HOST:PORT for REST.")
    ],
    model: Annotated[str, Option(help="The model's name on the server.")],
    version: Annotated[int | None, Option(help="Of the model. Default: the highest.")] = None,
    label: Annotated[str | None, Option(help="A version's label, such as stable.")] = None,
    timeout: Annotated[float, Option(help="Seconds for each request, with its retries.")] = 30,
    retries: Annotated[int, Option(help="If the server is unreachable or its queue full.")] = 3,
    tls: Annotated[bool, Option("--tls", help="Encrypt gRPC. The next three imply it.")] = False,
    ca_file: Annotated[
        Path | None, Option(help="PEM certificates to trust. Default: the public authorities.")
    ] = None,
    cert_file: Annotated[Path | None, Option(help="The client's PEM certificate.")] = None,
    key_file: Annotated[Path | None, Option(help="That certificate's key.")] = None,
    as_json: AsJson = False,
    out: Out = None,
    file_format: FileFormat = None,
    png: Png = False,
    up_axis: options.UpAxis = None,
    category: Category = None,
) -> None:
    """Do as predict does, by asking a model server."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # It would log each failed handshake.
    import_tensorflow_quietly()
    import tfpoint

    with tfpoint.Client(
        server,
        model,
        version=version,
        label=label,
        timeout=timeout,
        retries=retries,
        tls=tls,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
    ) as client:
        _label(client.current(), files, as_json, out, file_format, png, up_axis, category)


def _label(
    predictor: Labeler,
    files: list[Path],
    as_json: bool,
    out: Path | None,
    file_format: str | None,
    png: bool,
    up_axis: str | None,
    category: str | None,
) -> None:
    from tfpoint.errors import InputError
    from tfpoint.inference.outputs import OutputFolder

    segments = predictor.description.task == "segmentation"
    if file_format and not segments:
        raise BadParameter("only a segmenter writes labelled clouds.", param_hint="--format")
    folder = OutputFolder(
        out or Path("predictions"), files, predictor.description, file_format, png
    )
    guessed, failed, rows = not (up_axis or predictor.description.up_axis), False, []
    for source, result in predictor.each(files, up_axis, category):
        try:
            if source is None or isinstance(result, InputError):
                raise result  # type: ignore[misc]
            row = {"file": source.name, **_fields(result), **folder.write(source, result)}
        except (InputError, OSError) as error:
            print_error(str(error))
            failed = True
            continue
        rows.append(row)
        print(json.dumps(row) if as_json else _sentence(row, guessed), flush=True)
    if out and rows and not segments:
        folder.write_table(rows)
    if failed:
        raise Exit(1)


def _fields(result: Any) -> dict[str, Any]:
    if hasattr(result, "labels"):
        return {"points": len(result.labels), "counts": result.counts(), "up_axis": result.up_axis}
    return {name: getattr(result, name) for name in ("label", "name", "probability", "up_axis")}


def _sentence(row: dict[str, Any], guessed_axis: bool) -> str:
    from tfpoint.training.tables import printable

    if "counts" in row:
        answer = ", ".join(f"{count:,} × {name}" for name, count in row["counts"].items())
    else:
        answer = f"{row['name']} ({row['probability']:.1%})"
    axis = f", taking {row['up_axis'].upper()} as up" * guessed_axis
    written = " and ".join(row[key] for key in ("output", "picture") if key in row)
    return printable(f"{row['file']}: {answer}{axis}" + f"; wrote {written}" * bool(written))
