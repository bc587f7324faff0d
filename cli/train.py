"""`tfpoint train-cls`."""

import dataclasses
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from .startup import import_tensorflow_quietly

SHAPES_EPOCHS = 6
MOST_POINTS = 65_536
SHAPES_NOTICE = (
    "No --data given: training on built-in generated shapes. For ModelNet40, unpack "
    "modelnet40_ply_hdf5_2048.zip from https://huggingface.co/datasets/Msun/modelnet40 "
    "and pass its folder as --data."
)


def train_cls(
    model: Annotated[Literal["oecnn"], Option(case_sensitive=False, help="The network.")] = "oecnn",
    data: Annotated[
        Path | None,
        Option(help="A folder with ModelNet40's HDF5 release. Default: built-in shapes."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder. Default: runs/MODEL-DATE-TIME.")
    ] = None,
    recipe: Annotated[
        Literal["modern", "paper"],
        Option(case_sensitive=False, help="The optimiser, schedule and augmentation."),
    ] = "modern",
    epochs: Annotated[
        int | None,
        Option(
            min=1, max=100_000, help=f"Default: the recipe's; {SHAPES_EPOCHS} on built-in shapes."
        ),
    ] = None,
    num_points: Annotated[
        int | None,
        Option(
            min=1, max=MOST_POINTS, help="Points a cloud. Default: 1024; 512 on built-in shapes."
        ),
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Default: the recipe's.")] = None,
    validation_fraction: Annotated[
        float | None,
        Option(min=0, max=0.5, help="Of the training split, held out. Default: the recipe's."),
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**31 - 1, help="The same seed gives the same run.")
    ] = 0,
) -> None:
    """Train a classifier, and score it on the test split."""
    import_tensorflow_quietly()
    import tfpoint
    from tfpoint.training import RECIPES, ClassifierTraining
    from tfpoint.training.run_folder import RunFolder

    from .progress import TrainingProgress

    folder = RunFolder(out or Path("runs", f"{model}-{time.strftime('%Y%m%d-%H%M%S')}"))
    if data is None:
        collection, epochs = (
            tfpoint.data.generate_shapes(num_points or 512),
            epochs or SHAPES_EPOCHS,
        )
    else:
        collection = tfpoint.data.load_modelnet40(data, num_points)
    given = {"epochs": epochs, "batch_size": batch_size, "validation_fraction": validation_fraction}
    changes: dict = {name: value for name, value in given.items() if value is not None}
    training = ClassifierTraining(
        model, collection, dataclasses.replace(RECIPES[recipe], **changes), folder, seed
    )

    if data is None:
        print(SHAPES_NOTICE, file=sys.stderr)
    print(
        f"{model} on {collection.name}: {len(collection.class_names)} classes; "
        f"{len(training.train)} training, {len(training.validation)} validation and "
        f"{len(collection.test)} test clouds of {training.train.points.shape[1]} points; "
        f"{recipe} recipe; {tfpoint.ops.current_backend()} backend.",
        file=sys.stderr,
    )
    settings = training.recipe
    with TrainingProgress(
        settings.epochs, training.steps_per_epoch, settings.batch_size
    ) as progress:
        figures = training.run([progress])
    print(
        f"Test overall accuracy:    {figures['overall_accuracy']:.2%} ({figures['clouds']} clouds)"
    )
    print(f"Test mean class accuracy: {figures['mean_class_accuracy']:.2%}")
    print(f"Saved in {folder.path}")
