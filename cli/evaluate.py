"""`tfpoint evaluate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .startup import import_tensorflow_quietly


def evaluate(
    run: Annotated[Path, Argument(help="A training's folder.")],
    data: Annotated[
        str | None, Option(help="A data set with the run's classes. Default: the run's own.")
    ] = None,
    num_points: Annotated[
        int | None,
        Option(
            min=1,
            max=options.MOST_POINTS,
            help="Points that the model is given at a time. Default: as in training.",
        ),
    ] = None,
    noise: Annotated[
        float,
        Option(
            min=0,
            max=10,
            callback=options.finite,
            help="The deviation of Gaussian noise; a cloud's radius is 1.",
        ),
    ] = 0.0,
    votes: Annotated[
        int,
        Option(min=1, max=1000, help="Average over this many copies, augmented as in training."),
    ] = 1,
    seed: Annotated[
        int, Option(min=0, max=options.LARGEST_SEED, help="Of the noise and the copies.")
    ] = 0,
    up_axis: options.UpAxis = None,
    as_json: Annotated[bool, Option("--json", help="Print the object of metrics.json.")] = False,
) -> None:
    """Score a run's model on a test split."""
    import_tensorflow_quietly()
    from tfpoint import training
    from tfpoint.training.run_folder import CHECKPOINT, RunFolder

    from .results import print_figures

    figures = training.evaluate(
        run, data, num_points=num_points, noise=noise, votes=votes, seed=seed, up_axis=up_axis
    )
    folder = RunFolder(run)
    if (folder.path / CHECKPOINT).exists() and not folder.is_finished():
        print("The training is unfinished: this is its last saved epoch.", file=sys.stderr)
    if as_json:
        print(json.dumps({"test": figures}))
        return
    config = folder.read_config()
    as_trained = (data, num_points, noise, votes) == (None, None, 0, 1) and folder.is_finished()
    print_figures(config["task"], figures, config["published"] if as_trained else None)
