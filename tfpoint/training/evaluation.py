"""Scores a model on a test split: as it is, or with noise, fewer points or votes."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import keras
import tensorflow as tf

from tfpoint import answers, data
from tfpoint.description import LIKELY_UP_AXES, Description
from tfpoint.errors import InputError
from tfpoint.training.findings import Findings
from tfpoint.training.run_folder import RunFolder
from tfpoint.training.settings import Settings
from tfpoint.training.tasks import task_of

# A segmenter sees up to four samples of each. Being fixed, it gives every run the same noise.
BATCH_SIZE = 8


def evaluate(
    run: str | PathLike[str],
    source: str | None = None,
    *,
    num_points: int | None = None,
    noise: float = 0.0,
    votes: int = 1,
    seed: int = 0,
    up_axis: str | None = None,
) -> dict[str, Any]:
    """Scores a run's model, and returns what `metrics.json` holds under `"test"`.

    Args:
        source: a data set with the run's classes. By default, the one that it was trained on.
        num_points: how many the model is given at a time. By default, as in its training.
        noise: the deviation of Gaussian noise on each coordinate of the unit sphere.
        votes: scores are averaged over the cloud and `votes - 1` copies, augmented as in training.
        seed: of the noise and the copies.
        up_axis: that of the data. By default, the one that the run's predictor would take.
    """
    folder = RunFolder(run)
    config, description = folder.read_config(), folder.read_description()
    if source is None and "settings" not in config:
        raise InputError(f"{folder.path} was saved from Python, so it needs --data.")
    try:
        settings = Settings(**config.get("settings", {"task": description.task}))
        augmentation = data.Augmentation(**config.get("recipe", {}).get("augmentation", {}))
    except KeyError, TypeError:
        raise folder.damaged("config.json") from None
    description = replace(description, num_points=num_points or description.num_points)
    settings = replace(
        settings,
        data=source or settings.data,
        num_points=description.num_points,
        features=list(description.channels.features),
        up_axis=up_axis or (None if source else settings.up_axis),
    )
    model = folder.read_model()
    for shape in (tensor.shape for tensor in getattr(model, "inputs", ())):
        if len(shape) == 3 and shape[1] not in (None, description.num_points):
            raise InputError(f"The model in {folder.path} takes exactly {shape[1]} points.")
    collection = settings.load_data(run=description, trained_on=folder.read_fingerprints())
    for name in ("class_names", "part_counts"):
        if getattr(collection, name) != getattr(description, name):
            raise InputError(
                f"{collection.name} has other classes or parts than {folder.path} was trained on."
            )
    if collection.channels != description.channels or description.channels.others:
        raise InputError(f"{collection.name} lacks channels that {folder.path} was trained on.")
    guess = collection.is_own and not (up_axis or description.up_axis)
    return score_test_split(
        model,
        collection,
        noise,
        votes,
        replace(augmentation, dropout=0.0),
        seed,
        description=description,
        up_axes=LIKELY_UP_AXES if guess else ("y",),
    )


def score_test_split(
    model: keras.Model,
    collection: data.Collection,
    noise: float = 0.0,
    votes: int = 1,
    vary: data.Augmentation | None = None,
    seed: int = 0,
    *,
    description: Description | None = None,
    up_axes: Sequence[str] = ("y",),
    findings: Findings | None = None,
) -> dict[str, Any]:
    """Every cloud counts once and, for parts, every stored point. `findings` sees each batch."""
    task = task_of(description or collection.description())
    metric, plain = task.metric(), answers.scorer_of(model, task.description)

    def changed(inputs: Any, change: data.Augmentation, key: tf.Tensor) -> Any:
        if isinstance(inputs, dict):
            return {**inputs, "points": changed(inputs["points"], change, key)}
        return change(inputs, key, normals=collection.has_normals)[0]

    def voter(key: tf.Tensor) -> answers.Scorer:
        def score(inputs: Any) -> tf.Tensor:
            def add_vote(vote: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                copy = changed(inputs, vary or data.Augmentation(), tf.random.fold_in(key, vote))
                return vote + 1, total + plain(copy)

            total = plain(inputs)
            if votes > 1:
                _, total = tf.while_loop(
                    lambda vote, _: vote < votes, add_vote, (1, total), parallel_iterations=1
                )
            return total / votes

        return score

    size = collection.num_points if collection.task == "classification" else None
    batches = data.evaluation_batches(collection.test, BATCH_SIZE, num_points=size).enumerate()

    @tf.function(input_signature=batches.element_spec, autograph=False)
    def add_batch(number: tf.Tensor, batch: Any) -> tuple[tf.Tensor, ...]:
        inputs, truth = batch
        noise_key, vote_key = tf.unstack(tf.random.split(tf.stack([seed, number])))
        if noise:
            inputs = changed(inputs, data.Augmentation(jitter=noise), noise_key)
        labels, confidence = task.answer(voter(vote_key), inputs, up_axes)
        metric.update_state(truth, labels)
        return labels, confidence, metric.measure(truth, labels)[1]

    for number, batch in batches:
        answered = add_batch(number, batch)
        if findings:
            findings.add(*tf.nest.map_structure(lambda tensor: tensor.numpy(), (*batch, *answered)))
    counts = metric.counts.numpy()
    classes = zip(collection.class_names, metric.class_means().numpy(), counts, strict=True)
    return {
        **task.means(metric),
        "clouds": len(collection.test),
        "num_points": collection.num_points,
        "noise": noise,
        "votes": votes,
        "per_class": {
            name: {task.class_figure: float(mean), "clouds": int(count)}
            for name, mean, count in classes
            if count
        },
    }
