"""Options that several commands take. `None` stands for one that was not given."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

MOST_POINTS = 65_536
LARGEST_SEED = 2**31 - 1


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise BadParameter(f"{value} is not a finite number.")
    return value


Model = Annotated[
    Literal["oecnn", "psnet", "pointnet2"] | None,
    Option(case_sensitive=False, help="The network. Default: oecnn."),
]
Data = Annotated[
    str | None,
    Option(
        help="A folder of your own clouds, an HDF5 or NPZ file, a benchmark's folder, or "
        "modelnet40 or shapenetpart to download it. Default: built-in shapes."
    ),
]
Out = Annotated[Path | None, Option(help="The run's folder. Default: runs/MODEL-DATE-TIME.")]
Recipe = Annotated[
    Literal["modern", "paper"] | None,
    Option(
        case_sensitive=False,
        help="The optimiser, schedule and augmentation. Default: modern; in a study, paper.",
    ),
]
Epochs = Annotated[
    int | None, Option(min=1, max=100_000, help="Default: the recipe's; 6 on built-in shapes.")
]
NumPoints = Annotated[
    int | None,
    Option(
        min=1,
        max=MOST_POINTS,
        help="Points a cloud. Default: the recipe's or the data's; 512 on built-in shapes.",
    ),
]
BatchSize = Annotated[
    int | None, Option(min=1, help="Over all devices together. Default: the recipe's.")
]
ValidationFraction = Annotated[
    float | None,
    Option(
        min=0,
        max=0.5,
        callback=finite,
        help="Of the training split, held out. Default: the recipe's.",
    ),
]
Features = Annotated[
    str | None,
    Option(help="Inputs beside xyz: normals,colors,intensity or none. Default: the recipe's."),
]
UpAxis = Annotated[
    Literal["x", "y", "z"] | None,
    Option(
        case_sensitive=False,
        help="The files' up axis. Default: in training, z, or y for a benchmark; later, the run's.",
    ),
]
KeepScale = Annotated[
    bool, Option("--keep-scale", help="Make a cloud's size an input. Units then matter.")
]
IgnoreLabels = Annotated[
    list[str] | None,
    Option("--ignore-label", help="A label that is neither learnt nor scored. Repeatable."),
]
ClassWeights = Annotated[
    Literal["none", "sqrt", "balanced"] | None,
    Option(help="Weigh rare labels more. Default: sqrt on your own clouds, otherwise none."),
]
Rotate = Annotated[
    bool | None,
    Option(
        "--rotate/--no-rotate",
        help="Augment by turning about the up axis. Default: the recipe's; on for your own clouds.",
    ),
]
Init = Annotated[
    Path | None, Option(help="A run to fine-tune. Its model and features become the defaults.")
]
Seed = Annotated[
    int | None,
    Option(min=0, max=LARGEST_SEED, help="The same seed gives the same run. Default: 0."),
]
Precision = Annotated[
    Literal["float32", "mixed_float16", "mixed_bfloat16"] | None,
    Option(help="Of the training's arithmetic. Default: float32."),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="An argument of the network, such as top_k=2 or widths=[32,64]. Repeatable.",
    ),
]
Resume = Annotated[
    bool, Option("--resume", help="Continue the run in --out from its last finished epoch.")
]
AllGpus = Annotated[bool, Option("--all-gpus", help="Share each batch among all visible GPUs.")]


def given_settings(
    features: str | None = None, assignments: list[str] | None = None, **others: Any
) -> dict[str, Any]:
    """The options that were given, as fields of `tfpoint.training.settings.Settings`."""
    if features is not None:
        others["features"] = sorted(
            {*features.lower().replace("colours", "colors").replace(",", " ").split()} - {"none"}
        )
    if assignments:
        others["model_arguments"] = dict(map(_assignment, assignments))
    return {name: value for name, value in others.items() if value is not None}


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise BadParameter(f"{text!r} is not NAME=VALUE.", param_hint="--set")
    # As a plain word, Python's False would count as true.
    value = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    try:
        return name.replace("-", "_"), json.loads(value)
    except ValueError:
        return name.replace("-", "_"), value
