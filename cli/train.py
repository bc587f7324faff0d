"""`tfpoint train-cls` and `tfpoint train-seg`."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path

from typer import BadParameter

from . import options
from .startup import import_tensorflow_quietly


def train_command(task: str) -> Callable[..., None]:
    def train(
        model: options.Model = None,
        data: options.Data = None,
        out: options.Out = None,
        recipe: options.Recipe = None,
        epochs: options.Epochs = None,
        num_points: options.NumPoints = None,
        batch_size: options.BatchSize = None,
        validation_fraction: options.ValidationFraction = None,
        features: options.Features = None,
        up_axis: options.UpAxis = None,
        keep_scale: options.KeepScale = False,
        ignore_labels: options.IgnoreLabels = None,
        class_weights: options.ClassWeights = None,
        rotate: options.Rotate = None,
        init: options.Init = None,
        assignments: options.Assignments = None,
        seed: options.Seed = None,
        precision: options.Precision = None,
        resume: options.Resume = False,
        all_gpus: options.AllGpus = False,
    ) -> None:
        if resume and out is None:
            raise BadParameter("it needs --out, the run to continue.", param_hint="--resume")
        given = options.given_settings(
            task=task,
            model=model,
            data=data,
            recipe=recipe,
            epochs=epochs,
            num_points=num_points,
            batch_size=batch_size,
            validation_fraction=validation_fraction,
            features=features,
            up_axis=up_axis,
            keep_scale=keep_scale or None,
            ignore_labels=sorted(ignore_labels) if ignore_labels else None,
            class_weights=class_weights,
            rotate=rotate,
            init=init and str(init),
            assignments=assignments,
            seed=seed,
            precision=precision,
        )
        import_tensorflow_quietly()
        from tfpoint.training import Training

        from . import progress, results

        out = out or Path("runs", f"{model or 'oecnn'}-{time.strftime('%Y%m%d-%H%M%S')}")
        with progress.joined_cluster(all_gpus) as cluster:
            training = Training(out, resume=resume, cluster=cluster, **given)
            figures = progress.run_training(training, f"--out {shlex.quote(str(out))} --resume")
        if cluster.is_chief:
            results.print_figures(task, figures, training.config["published"])
            folder = training.folder.path
            print(f"Saved in {folder}. The report is {folder / 'report.html'}")

    return train
