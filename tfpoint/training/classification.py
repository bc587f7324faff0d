"""Trains a classifier and scores it."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import keras
import tensorflow as tf

from tfpoint import data, metrics, models
from tfpoint.data.pipeline import steps_per_epoch
from tfpoint.errors import InputError
from tfpoint.training.recipes import Recipe
from tfpoint.training.report import render_report
from tfpoint.training.run_folder import RunFolder

CLASSIFIERS: dict[str, Callable[[int], keras.Model]] = {"oecnn": models.OECNNClassifier}


class ClassifierTraining:
    """One training. The constructor checks it and, if all is well, claims its folder."""

    def __init__(
        self,
        model_name: str,
        collection: data.Collection,
        recipe: Recipe,
        folder: RunFolder,
        seed: int = 0,
    ) -> None:
        self.train, self.validation = collection.train.hold_out(recipe.validation_fraction, seed)
        batch_size = min(recipe.batch_size, len(self.train))
        if batch_size < 2:
            raise InputError(
                "A batch needs at least 2 clouds, since batch normalisation takes a variance over "
                f"them; the batch size is {recipe.batch_size}, with {len(self.train)} to train on."
            )
        self.recipe = dataclasses.replace(recipe, batch_size=batch_size)
        self.model_name, self.collection, self.seed = model_name, collection, seed
        self.steps_per_epoch = steps_per_epoch(self.train, batch_size)
        keras.utils.set_random_seed(seed)
        self.model = CLASSIFIERS[model_name](len(collection.class_names))
        self.folder = folder
        folder.claim(self._config())

    def run(self, callbacks: Sequence[keras.callbacks.Callback] = ()) -> dict[str, Any]:
        """Trains, fills the folder, and returns the test figures of the last epoch's model."""
        folder, recipe = self.folder, self.recipe
        recorder = _Recorder(folder, self.model, self.steps_per_epoch * recipe.batch_size)
        train = data.training_batches(
            self.train, recipe.batch_size, recipe.augmentation, seed=self.seed
        )
        validation = data.evaluation_batches(self.validation, recipe.batch_size)
        # Compiling a second model over the same layers keeps the optimiser out of model.keras.
        trainer = keras.Model(self.model.input, self.model.output)
        trainer.compile(
            recipe.optimizer(self.steps_per_epoch),
            keras.losses.CategoricalCrossentropy(label_smoothing=recipe.label_smoothing),
            metrics=["accuracy"],
        )
        trainer.fit(
            train.map(self._one_hot),
            validation_data=validation.map(self._one_hot) if len(self.validation) else None,
            epochs=recipe.epochs,
            callbacks=[recorder, *callbacks],
            shuffle=False,
            verbose=0,
        )
        test = self.collection.test
        scores = self.model.predict(data.evaluation_batches(test, recipe.batch_size), verbose=0)
        figures = metrics.classification_figures(
            test.labels, scores.argmax(-1), self.collection.class_names
        )
        folder.write_json("metrics.json", {"test": figures})
        folder.write_text("report.html", render_report(self._config(), recorder.rows, figures))
        return figures

    def _one_hot(self, points: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return points, tf.one_hot(labels, len(self.collection.class_names))

    def _config(self) -> dict[str, Any]:
        return {
            "task": "classification",
            "model": self.model_name,
            "class_names": list(self.collection.class_names),
            "num_points": self.train.points.shape[1],
            "up_axis": "y",
            "data": {
                "name": self.collection.name,
                "train": len(self.train),
                "validation": len(self.validation),
                "test": len(self.collection.test),
            },
            "recipe": dataclasses.asdict(self.recipe),
            "seed": self.seed,
            "versions": {
                "tfpoint": version("tfpoint"),
                "tensorflow": tf.__version__,
                "keras": keras.__version__,
            },
        }


class _Recorder(keras.callbacks.Callback):
    """Saves the model and the history after every epoch."""

    def __init__(self, folder: RunFolder, saved_model: keras.Model, clouds_per_epoch: int) -> None:
        super().__init__()
        self.folder, self.saved_model, self.clouds_per_epoch = folder, saved_model, clouds_per_epoch
        self.rows: list[dict[str, float]] = []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.started = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            raise InputError(
                f"The loss became {logs['loss']} in epoch {epoch + 1}, which was not saved."
            )
        seconds = time.perf_counter() - self.started
        row = {
            "epoch": epoch + 1,
            **logs,
            "seconds": seconds,
            "clouds_per_second": self.clouds_per_epoch / seconds,
        }
        self.rows.append({name: round(value, 5) for name, value in row.items()})
        self.folder.write_model(self.saved_model)
        self.folder.write_history(self.rows)
