"""What a user waits for beside the networks: commands, files, and the rest of an epoch."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import tfpoint
from benchmarks.raw_files import write
from benchmarks.timing import OUTPUTS, ellipsoids, print_table, seconds
from tfpoint import io
from tfpoint.training import Observer, Training
from tfpoint.training.recipes import find_recipe

BATCH, SIZE = 16, 1024
FILE_SIZES = (SIZE, 1_000_000)
TFPOINT = [sys.executable, "-c", "from tfpoint_cli import main; main()"]


class Timed(Exception):
    """Ends a training that has shown its speed."""


class Stopwatch(Observer):
    """Times a training. A bare step follows each of its own, and so shares the machine's drift."""

    def __init__(self, family: str) -> None:
        network = getattr(tfpoint.models, f"{family}Classifier")(OUTPUTS)
        self.model = family.lower()
        recipe = find_recipe("modern", self.model, "classification")
        network.compile(recipe.optimizer(steps_per_epoch=100), "sparse_categorical_crossentropy")
        self.network, self.bare = network, 0.0
        self.started, self.first_step = time.perf_counter(), 0.0

    def on_step(self, epoch: int, step: int, loss: float) -> None:
        self.first_step = self.first_step or time.perf_counter() - self.started
        rows = np.arange((step - 1) * BATCH, step * BATCH) % len(self.clouds)
        bare_step = partial(self.network.train_on_batch, self.clouds[rows], rows % OUTPUTS)
        if epoch == 2:
            self.bare += seconds(bare_step, 1)
        elif step == 1:
            bare_step()  # Traces it.

    def on_epoch(self, row: dict[str, float]) -> None:
        self.last_epoch, self.started = time.perf_counter() - self.started, time.perf_counter()
        if row["epoch"] == 2:  # A last epoch has work of its own, so this one is not the last.
            raise Timed

    def train(self, path: Path) -> list[str]:
        training = Training(path, model=self.model, epochs=3, num_points=SIZE, batch_size=BATCH)
        self.clouds = training.train.points
        with suppress(Timed):
            training.run(self)
        return [f"{self.first_step:.1f}", f"{(self.last_epoch - self.bare) / self.bare - 1:+.0%}"]


def _commands(run: Path, folder: Path) -> Iterator[list[str]]:
    np.save(folder / "cloud.npy", ellipsoids(1, SIZE)[0])
    np.save(folder / "large.npy", ellipsoids(1, FILE_SIZES[-1])[0])
    commands = {
        "import tensorflow": [sys.executable, "-c", "import tensorflow, keras"],
        "import tfpoint": [sys.executable, "-c", "import tfpoint"],
        "tfpoint --help": [*TFPOINT, "--help"],
        "tfpoint evaluate": [*TFPOINT, "evaluate", str(run)],
        "tfpoint predict": [*TFPOINT, "predict", str(run), str(folder / "cloud.npy")],
        "tfpoint predict MILLION": [*TFPOINT, "predict", str(run), str(folder / "large.npy")],
        "tfpoint export": [*TFPOINT, "export", str(run), "--out", str(folder / "export")],
    }
    for name, command in commands.items():
        work = partial(subprocess.run, command, check=True, capture_output=True)
        yield [f"`{name}`", f"{seconds(work, 1):.1f}"]


def _reading(folder: Path) -> Iterator[list[str]]:
    suffixes = [".npy", ".ply", ".pcd", ".las", ".laz", ".xyz", ".csv", ".off", ".obj", ".stl"]
    yield ["Reading, ms", *suffixes]
    for size in FILE_SIZES:
        paths = [folder / f"cloud{size}{suffix}" for suffix in suffixes]
        for path in paths:
            write(path, ellipsoids(1, size)[0].astype(float))
        times = (seconds(partial(io.read, path), 3) for path in paths)
        yield [f"{size:,} points", *(f"{1e3 * each:,.1f}" for each in times)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trainings = (
            [family, *Stopwatch(family).train(folder / family)] for family in ("OECNN", "PSNet")
        )
        print_table(
            ["Training", "Seconds to the first step", "An epoch, over its steps"], trainings
        )
        print_table(["Command", "Seconds"], _commands(folder / "OECNN", folder))
        header, *rows = _reading(folder)
        print_table(header, rows)
