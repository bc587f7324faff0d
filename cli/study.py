"""`tfpoint study`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .startup import import_tensorflow_quietly


def study(
    name: Annotated[str | None, Argument(help="Without it, the studies are listed.")] = None,
    data: Annotated[
        str | None, Option(help="The benchmark's folder. Default: download it.")
    ] = None,
    out: Annotated[Path, Option(help="The folder for the tables and their runs.")] = Path(
        "runs/studies"
    ),
    recipe: options.Recipe = None,
    epochs: options.Epochs = None,
    num_points: options.NumPoints = None,
    batch_size: options.BatchSize = None,
    features: options.Features = None,
    assignments: options.Assignments = None,
    seed: options.Seed = None,
    precision: options.Precision = None,
    all_gpus: options.AllGpus = False,
) -> None:
    """Rerun a table of the papers. Started again, it goes on where it stopped."""
    given = options.given_settings(
        data=data,
        recipe=recipe,
        epochs=epochs,
        num_points=num_points,
        batch_size=batch_size,
        features=features,
        assignments=assignments,
        seed=seed,
        precision=precision,
    )
    import_tensorflow_quietly()
    from tfpoint.training.studies import STUDIES
    from tfpoint.training.study_runner import run_study

    from . import progress

    if name is None:
        width = max(map(len, STUDIES))
        for key, entry in STUDIES.items():
            print(f"{key:<{width}}  {entry.title}")
        return
    run = partial(progress.run_training, way_on="the same command")
    with progress.joined_cluster(all_gpus) as cluster:
        table = run_study(name, out, given, cluster, run)
    if cluster.is_chief:
        print(table)
        print(f"Saved in {out / name}.txt and .csv")
