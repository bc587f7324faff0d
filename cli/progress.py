"""Shows a training's progress on stderr."""

import time
from datetime import timedelta
from typing import Any

import keras
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


class TrainingProgress(keras.callbacks.Callback):
    """A line for each epoch and, in a terminal, a bar. Use it in a `with` block."""

    def __init__(self, epochs: int, steps_per_epoch: int, batch_size: int) -> None:
        super().__init__()
        self.epochs, self.steps_per_epoch, self.batch_size = epochs, steps_per_epoch, batch_size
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
        self.task = self.bar.add_task("starting", total=epochs * steps_per_epoch, status="")
        self.steps_done = 0

    def __enter__(self) -> "TrainingProgress":
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.stop()

    def on_train_begin(self, logs: Any = None) -> None:
        self.clock_start = (time.perf_counter(), 0)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.title = f"epoch {epoch + 1}/{self.epochs}"

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self.steps_done += 1
        status = f"loss {logs['loss']:.3f}  {self._pace()}"
        self.bar.update(self.task, description=self.title, completed=self.steps_done, status=status)
        if self.steps_done == 1 < self.steps_per_epoch:  # The first step includes tracing.
            self.clock_start = (time.perf_counter(), 1)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        figures = [f"loss {logs['loss']:.3f}", f"accuracy {logs['accuracy']:.1%}"]
        if "val_accuracy" in logs:
            figures.append(f"validation {logs['val_accuracy']:.1%}")
        self.console.print("  ".join([self.title, *figures, self._pace()]))

    def on_train_end(self, logs: Any = None) -> None:
        self.bar.update(self.task, description="testing", status="")

    def _pace(self) -> str:
        since, steps_before = self.clock_start
        steps_per_second = (self.steps_done - steps_before) / (time.perf_counter() - since)
        left = (self.epochs * self.steps_per_epoch - self.steps_done) / steps_per_second
        clouds_per_second = steps_per_second * self.batch_size
        return f"{clouds_per_second:.0f} clouds/s  {timedelta(seconds=round(left))} left"
