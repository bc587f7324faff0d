"""Runs a training, and shows its progress on stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import tensorflow as tf
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from typer import TyperException

import tfpoint
from tfpoint.training import Cluster, Observer, Training, tables
from tfpoint.training.distribution import workers_named

BENCHMARKS = {
    "classification": ("ModelNet40", "modelnet40"),
    "segmentation": ("ShapeNet Part", "shapenetpart"),
}
_LOST_CONTACT = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@contextmanager
def joined_cluster(all_gpus: bool) -> Iterator[Cluster]:
    if workers_named() > 1:
        print(f"Waiting for the {workers_named()} workers in TF_CONFIG.", file=sys.stderr)
    try:
        yield Cluster.detect(all_gpus)
    except tf.errors.OpError as error:
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise TyperException("Out of memory. Lower --batch-size or --num-points.") from None
        if workers_named() > 1 and isinstance(error, _LOST_CONTACT):
            raise TyperException(
                "A worker in TF_CONFIG has stopped or cannot be reached. Start all of them again "
                "with --resume."
            ) from None
        raise


def run_training(training: Training, way_on: str) -> dict[str, Any]:
    """`way_on` is what continues the training, should it be stopped."""
    progress = _TrainingProgress(training)
    try:
        with progress.bar:
            figures = training.run(progress)
    except KeyboardInterrupt:
        progress.say(f"The training was stopped; {way_on} continues it.")
        raise
    if not progress.has_started:
        progress.say(f"The run in {training.folder.path} is already finished.")
    return figures


class _TrainingProgress(Observer):
    """A line for each epoch and, in a terminal, a bar."""

    def __init__(self, training: Training) -> None:
        self.training, self.has_started = training, False
        self.epochs, self.steps_per_epoch = training.recipe.epochs, training.steps_per_epoch
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self.bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[status]}"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            disable=not self.console.is_terminal,
        )
        self.total_steps = self.epochs * self.steps_per_epoch
        self.task = self.bar.add_task("starting", total=self.total_steps, status="")

    def say(self, line: str) -> None:
        self.console.print(tables.printable(line), emoji=False)

    def on_start(self, epochs_done: int) -> None:
        training, collection = self.training, self.training.collection
        settings, replicas = training.settings, training.cluster.replicas
        if settings.data is None:
            title, name = BENCHMARKS[settings.task]
            self.say(
                "No --data given: training on built-in generated shapes. "
                f"For {title}, pass --data {name}, which downloads it once."
            )
        if collection.is_own:
            self._say_what_was_found()
        facts = [
            f"{len(collection.class_names)} classes",
            f"{len(training.train)} training, {len(training.validation)} validation and "
            f"{len(collection.test)} test clouds of {collection.num_points} points"
            + "".join(f", with {name}" for name in collection.channels.features)
            + ", with their size" * settings.keep_scale,
            f"{settings.recipe} recipe",
            *[settings.precision] * (settings.precision != "float32"),
            *[f"{replicas} devices"] * (replicas > 1),
            f"{tfpoint.ops.current_backend()} backend",
        ]
        self.say(f"{settings.model} on {collection.name}: {'; '.join(facts)}.")
        if epochs_done:
            self.say(f"Resuming after epoch {epochs_done}.")
        self.has_started = True
        self.steps_done = self.steps_before = epochs_done * self.steps_per_epoch
        self.clock_start = (time.perf_counter(), self.steps_done)

    def _say_what_was_found(self) -> None:
        collection = self.training.collection
        names, unit = (
            collection.class_names,
            "clouds" if collection.task == "classification" else "points",
        )
        train, test = (
            split.label_counts(len(names)) for split in (collection.train, collection.test)
        )
        rows = [
            {"Class": name, f"Training {unit}": f"{ours:,}", f"Test {unit}": f"{held:,}"}
            for name, ours, held in zip(names, train, test, strict=True)
        ]
        axis = f"{str(collection.up_axis).upper()} is up; --up-axis changes that."
        for line in (*collection.notes, *tables.as_text(rows).splitlines(), axis):
            self.say(line)

    def on_step(self, epoch: int, step: int, loss: float) -> None:
        self.steps_done += 1
        self.bar.update(
            self.task,
            description=f"epoch {epoch}/{self.epochs}",
            completed=self.steps_done,
            status=f"loss {loss:.3f}  {self._pace()}",
        )
        # The first step includes tracing.
        if self.steps_done - self.steps_before == 1 < self.steps_per_epoch:
            self.clock_start = (time.perf_counter(), self.steps_done)

    def on_epoch(self, row: dict[str, float]) -> None:
        key, title = next(iter(self.training.task.titles.items()))
        figures = [f"loss {row['loss']:.3f}", f"{title} {row[key]:.1%}"]
        if f"val_{key}" in row:
            figures.append(f"validation {row[f'val_{key}']:.1%}")
        self.say("  ".join([f"epoch {row['epoch']}/{self.epochs}", *figures, self._pace()]))
        if row["epoch"] == self.epochs:
            self.bar.update(self.task, description="testing", status="")

    def _pace(self) -> str:
        since, steps_before = self.clock_start
        steps_per_second = (self.steps_done - steps_before) / (time.perf_counter() - since)
        left = (self.total_steps - self.steps_done) / steps_per_second
        clouds_per_second = steps_per_second * self.training.recipe.batch_size
        return f"{clouds_per_second:.0f} clouds/s  {timedelta(seconds=round(left))} left"
