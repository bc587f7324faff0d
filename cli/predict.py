"""`tfpoint predict`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Exit, Option

from . import options
from .messages import print_error
from .startup import import_tensorflow_quietly


def predict(
    run: Annotated[Path, Argument(help="A training's folder.")],
    files: Annotated[list[Path], Argument(help="Point clouds, meshes, or folders of them.")],
    as_json: Annotated[bool, Option("--json", help="Print a JSON object for each file.")] = False,
    out: Annotated[
        Path | None,
        Option(
            help="A folder for labelled clouds, predictions.csv and pictures. Default: "
            "predictions, if there are clouds or pictures to write."
        ),
    ] = None,
    file_format: Annotated[
        Literal["ply", "las", "laz", "csv"] | None,
        Option("--format", case_sensitive=False, help="Of labelled clouds. Default: the input's."),
    ] = None,
    png: Annotated[bool, Option("--png", help="Also draw each result.")] = False,
    up_axis: options.UpAxis = None,
    category: Annotated[
        str | None, Option(help="The objects' category, for a segmenter that takes one.")
    ] = None,
) -> None:
    """Label each file, or each of its points."""
    import_tensorflow_quietly()
    import tfpoint
    from tfpoint.errors import InputError
    from tfpoint.inference.outputs import OutputFolder

    predictor = tfpoint.load(run)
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
