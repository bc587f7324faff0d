"""One training, from its settings to its test figures."""

import json
import math
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from os import PathLike
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfpoint import data
from tfpoint.data.pipeline import steps_per_epoch
from tfpoint.errors import InputError
from tfpoint.paths import as_path
from tfpoint.training import published, tables
from tfpoint.training.checkpoint import Checkpoint, History
from tfpoint.training.distribution import Cluster
from tfpoint.training.evaluation import score_test_split
from tfpoint.training.findings import Findings
from tfpoint.training.fine_tuning import copy_weights, inherited_settings
from tfpoint.training.learner import Learner
from tfpoint.training.losses import class_weights
from tfpoint.training.networks import build_network
from tfpoint.training.recipes import Recipe
from tfpoint.training.report import render_report
from tfpoint.training.run_folder import CHECKPOINT, FINGERPRINTS, RunFolder
from tfpoint.training.settings import Settings
from tfpoint.training.tasks import task_of
from tfpoint.training.tensorboard import epoch_log
from tfpoint.training.validation import Validation


class Observer:
    """Is told how a training goes."""

    def on_start(self, epochs_done: int) -> None:
        """The folder is claimed, and any checkpoint restored."""

    def on_step(self, epoch: int, step: int, loss: float) -> None:
        """Both count from 1. The loss is the epoch's mean so far."""

    def on_epoch(self, row: dict[str, float]) -> None:
        """The epoch with this row of the history is saved."""


class Training:
    """The constructor reads the data and checks the settings. Only `run` writes.

    Args:
        path: the run's folder.
        resume: continue the run in that folder, whose settings are then the defaults.
        given: fields of `Settings`.

    Attributes:
        model: the network that is scored and saved: float32, and on one device.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        resume: bool = False,
        cluster: Cluster | None = None,
        **given: Any,
    ) -> None:
        self.folder, self.cluster = RunFolder(path), cluster or Cluster()
        if given.get("init"):
            given["init"] = str(as_path(given["init"]).absolute())
        self._stored = json.loads(self.cluster.on_chief(lambda: self._look_up(resume)) or "null")
        if self._stored:
            settings = Settings.continuing(self._stored["settings"], given)
        elif resume and given.keys() <= {"task"}:
            raise InputError(f"{self.folder.path} holds no run to resume.")
        else:
            settings = Settings(**inherited_settings(given))

        self.collection = settings.load_data()
        self.task, self.settings = (
            task_of(self.collection.description()),
            settings.completed(self.collection),
        )
        if self._stored:  # Its recipe's name may have come to mean other settings.
            recipe = Recipe.from_config(self._stored["recipe"])
        else:
            recipe = self.settings.adjusted_recipe(self.collection)
        split = self.settings.training_split(self.collection, recipe)
        self.train, self.validation = split.hold_out(recipe.validation_fraction, settings.seed)
        self.recipe = replace(recipe, batch_size=self._fitting_batch_size(recipe.batch_size))
        self.steps_per_epoch = steps_per_epoch(self.train, self.recipe.batch_size)
        self._settling_steps = self.recipe.settling_steps(self.steps_per_epoch)
        self._build = partial(
            build_network, self.task, self.settings, self.train.points.shape[2] - 3
        )
        self.model = self._build()
        self.config = json.loads(json.dumps(self._describe()))
        self._check_agreement()

    def run(self, observer: Observer | None = None) -> dict[str, Any]:
        """Trains what is left to train, and returns the test figures of the last epoch's model."""
        on_chief = self.cluster.on_chief
        with ExitStack() as held:
            finished = on_chief(lambda: self._claim(held))
            if finished:
                return json.loads(finished)
            history = self._train(observer or Observer(), held)
            return json.loads(on_chief(lambda: self._finish(history)))

    def _look_up(self, resume: bool) -> bytes | None:
        """The config of the run to continue, with every field of today's `Recipe`."""
        if not (resume and self.folder.holds_run()):
            self.folder.refuse_if_taken()
            return None
        config = self.folder.read_config()
        if list(config.get("settings", ())) != list(asdict(Settings())):
            raise self.folder.damaged("config.json")
        try:
            config["recipe"] = asdict(Recipe.from_config(config["recipe"]))
        except KeyError, TypeError:
            raise self.folder.damaged("config.json") from None
        return json.dumps(config).encode()

    def _fitting_batch_size(self, wanted: int) -> int:
        replicas = self.cluster.replicas
        size = min(wanted, len(self.train) // replicas * replicas)
        if size < 2 * replicas:
            raise InputError(
                f"A batch needs at least {2 * replicas} clouds, since batch normalisation takes a "
                f"variance over them on each device; the batch size is {wanted}, with "
                f"{len(self.train)} to train on."
            )
        if size % replicas:
            raise InputError(f"--batch-size {size} cannot be shared among {replicas} devices.")
        return size

    def _describe(self) -> dict[str, Any]:
        collection = self.collection
        return {
            **self.task.description.to_config(),
            "settings": asdict(self.settings),
            "recipe": asdict(self.recipe),
            "data": {
                "name": collection.name,
                "train": len(self.train),
                "validation": len(self.validation),
                "test": len(collection.test),
                "checksum": _checksum(collection),
            },
            "replicas": self.cluster.replicas,
            "published": published.comparison(self.settings, self.recipe, collection),
            "versions": {
                "tfpoint": version("tfpoint"),
                "tensorflow": tf.__version__,
                "keras": keras.__version__,
            },
        }

    def _check_agreement(self) -> None:
        """Holds this process to the run that it continues, and to the chief."""
        chiefs = json.loads(self.cluster.on_chief(lambda: json.dumps(self.config).encode()))
        for other, whose in (self._stored, f"the run in {self.folder.path}"), (chiefs, "the chief"):
            for name in _differences(self.config, other or self.config):
                raise InputError(f"This training's {name} differs from that of {whose}.")
        if self._stored and self._stored["replicas"] != self.cluster.replicas:
            warnings.warn(
                f"The run began on {self._stored['replicas']} device(s) and goes on with "
                f"{self.cluster.replicas}, so its weights will differ from an unbroken run's.",
                stacklevel=3,
            )

    def _claim(self, held: ExitStack) -> bytes | None:
        """Locks the folder. If its run is finished, returns the figures instead."""
        folder = self.folder
        held.enter_context(folder.locked())
        if not self._stored:
            folder.refuse_if_taken()
        if folder.is_finished():
            return json.dumps(folder.read_json("metrics.json")["test"]).encode()
        if (folder.path / "model.keras").exists() and not (folder.path / CHECKPOINT).exists():
            raise InputError(f"{folder.path} has lost its {CHECKPOINT}, so it cannot be resumed.")
        held.enter_context(folder.started(self.config))
        if self.collection.fingerprints:
            folder.write_text(FINGERPRINTS, "\n".join(sorted(self.collection.fingerprints)))
        return None

    def _train(self, observer: Observer, held: ExitStack) -> History:
        recipe, settings, strategy = self.recipe, self.settings, self.cluster.strategy
        learner = Learner(
            partial(self._build, settings.precision, classifier_activation=None),
            self.task,
            recipe,
            self.steps_per_epoch,
            strategy,
            scale_loss=settings.precision == "mixed_float16",
            weights=class_weights(self.train, self.task.outputs, recipe),
        )
        history = self._restore(learner)
        if settings.init and not history:
            copy_weights(RunFolder(settings.init), learner.network, self.task.description)
        observer.on_start(len(history))
        epochs = range(len(history) + 1, recipe.epochs + 1)
        spare = math.ceil(self._settling_steps / self.steps_per_epoch)
        drawn = range(epochs.start, epochs.stop + spare)
        batches = iter(strategy.distribute_datasets_from_function(partial(self._batches, drawn)))
        if self.cluster.is_chief:
            validation = Validation(self.model, self.task, self.validation, recipe)
            log = held.enter_context(epoch_log(self.folder.path / "tensorboard"))

        def save(row: dict[str, float], started: float) -> bytes:
            row |= validation.figures()
            row["seconds"] = time.perf_counter() - started
            history.append({name: round(value, 5) for name, value in row.items()})
            self.folder.write_checkpoint(Checkpoint(history, learner.state()).to_bytes())
            self._publish(history)
            log(history[-1])
            return json.dumps(history[-1]).encode()

        for epoch in epochs:
            started = time.perf_counter()
            row = self._train_epoch(learner, batches, epoch, observer)
            observer.on_epoch(json.loads(self.cluster.on_chief(partial(save, row, started))))
        return history

    def _restore(self, learner: Learner) -> History:
        content = self.cluster.on_chief(self.folder.read_checkpoint)
        if not content:
            return []
        try:
            history, state = Checkpoint.from_bytes(content)
            learner.restore(state)
        except ValueError:
            raise self.folder.damaged(CHECKPOINT) from None
        self.model.set_weights(learner.network.get_weights())
        # The training may have been stopped between the checkpoint and these.
        self.cluster.on_chief(lambda: self._publish(history))
        return history

    def _batches(self, epochs: range, context: tf.distribute.InputContext) -> tf.data.Dataset:
        return data.training_batches(
            self.train,
            self.recipe.batch_size,
            self.recipe.augmentation,
            num_points=self.recipe.num_points,
            normals=self.recipe.normals,
            seed=self.settings.seed,
            epochs=epochs,
            context=context,
        )

    def _train_epoch(
        self, learner: Learner, batches: Iterator[Any], epoch: int, observer: Observer
    ) -> dict[str, float]:
        """Leaves the new weights in `self.model`, and returns the epoch's figures."""
        started, totals = time.perf_counter(), np.zeros(2)
        for step in range(1, self.steps_per_epoch + 1):
            totals += learner.step(next(batches)).numpy()
            if not math.isfinite(totals[0]):
                raise self._diverged(f"The loss became {totals[0]} in step {step} of", epoch)
            observer.on_step(epoch, step, totals[0] / step)
        seconds = time.perf_counter() - started
        if epoch == self.recipe.epochs:
            for _ in range(self._settling_steps):
                learner.step(next(batches))
        weights = learner.network.get_weights()
        if not all(np.isfinite(weight).all() for weight in weights):
            raise self._diverged("A weight became NaN or infinite in", epoch)
        self.model.set_weights(weights)
        loss, figure = (totals / self.steps_per_epoch).tolist()
        clouds = self.steps_per_epoch * self.recipe.batch_size
        return {
            "epoch": epoch,
            "loss": loss,
            next(iter(self.task.titles)): figure,
            "clouds_per_second": clouds / seconds,
        }

    def _diverged(self, what: str, epoch: int) -> InputError:
        kept = f"{self.folder.path} keeps epoch {epoch - 1}" if epoch > 1 else "nothing is saved"
        return InputError(f"{what} epoch {epoch}, so the training stopped; {kept}.")

    def _publish(self, history: History) -> None:
        self.folder.write_model(self.model)
        self.folder.write_text("history.csv", tables.as_csv(history))

    def _finish(self, history: History) -> bytes:
        findings = Findings(self.collection)
        figures = score_test_split(self.model, self.collection, findings=findings)
        classes = [{"class": name, **row} for name, row in figures["per_class"].items()]
        self.folder.write_text("classes.csv", tables.as_csv(classes))
        self.folder.write_text(
            "report.html", render_report(self.config, history, figures, findings)
        )
        self.folder.write_json("metrics.json", {"test": figures})  # Last: it marks the end.
        return json.dumps(figures).encode()


def _checksum(collection: data.Collection) -> str:
    """Of the labels and a few clouds: enough to tell data sets apart, without reading them."""
    checksum = zlib.crc32(
        json.dumps([collection.class_names, sorted(collection.fingerprints)]).encode()
    )
    for split in collection.train, collection.test:
        rows = np.unique(np.linspace(0, len(split) - 1, 16).astype(int))
        parts = [] if split.parts is None else [split.parts[rows]]
        for array in split.labels, split.points[rows], *parts:
            checksum = zlib.crc32(array.tobytes(), checksum)
    return f"{checksum:08x}"


def _differences(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    """What two configs disagree on, of the things that decide the weights."""
    for group in "settings", "recipe":
        for name, value in ours[group].items():
            if name != "data" and theirs[group].get(name) != value:
                yield name.replace("_", " ")
    if ours["data"]["checksum"] != theirs["data"]["checksum"]:
        yield "data (--data)"
