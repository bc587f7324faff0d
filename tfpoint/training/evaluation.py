"""Scores a model on a test split: as it is, or with noise, fewer points or votes."""

from dataclasses import replace
from os import PathLike
from typing import Any

import keras
import tensorflow as tf

from tfpoint import data
from tfpoint.errors import InputError
from tfpoint.training.run_folder import RunFolder
from tfpoint.training.settings import Settings
from tfpoint.training.tasks import Scorer, task_of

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
) -> dict[str, Any]:
    """Scores a run's model, and returns what `metrics.json` holds under `"test"`.

    Args:
        source: a data set with the run's classes. By default, the one that it was trained on.
        num_points: how many the model is given at a time. By default, as in its training.
        noise: the deviation of Gaussian noise on each coordinate of the unit sphere.
        votes: scores are averaged over the cloud and `votes - 1` copies, augmented as in training.
        seed: of the noise and the copies.
    """
    folder = RunFolder(run)
    config = folder.read_config()
    try:
        settings = Settings(**config["settings"])
        augmentation = data.Augmentation(**config["recipe"]["augmentation"])
        trained_on = config["class_names"], config["part_counts"] or []
    except (KeyError, TypeError):
        raise folder.damaged("config.json") from None
    model = folder.read_model()
    collection = replace(
        settings, data=source or settings.data, num_points=num_points or settings.num_points
    ).load_data()
    if (list(collection.class_names), list(collection.part_counts or ())) != trained_on:
        raise InputError(
            f"{collection.name} has other classes or parts than {folder.path} was trained on."
        )
    return score_test_split(
        model, collection, noise, votes, replace(augmentation, dropout=0.0), seed
    )


def score_test_split(
    model: keras.Model,
    collection: data.Collection,
    noise: float = 0.0,
    votes: int = 1,
    vary: data.Augmentation | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Every cloud counts once and, for parts, every stored point."""
    task = task_of(collection)
    metric = task.metric()

    def changed(inputs: Any, change: data.Augmentation, key: tf.Tensor) -> Any:
        if isinstance(inputs, dict):
            return {**inputs, "points": changed(inputs["points"], change, key)}
        return change(inputs, key, normals=collection.has_normals)[0]

    def voter(key: tf.Tensor) -> Scorer:
        def score(inputs: Any) -> tf.Tensor:
            def add_vote(vote: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                copy = changed(inputs, vary or data.Augmentation(), tf.random.fold_in(key, vote))
                return vote + 1, total + model(copy, training=False)

            total = model(inputs, training=False)
            if votes > 1:
                _, total = tf.while_loop(
                    lambda vote, _: vote < votes, add_vote, (1, total), parallel_iterations=1
                )
            return total / votes

        return score

    batches = data.evaluation_batches(collection.test, BATCH_SIZE).enumerate()

    @tf.function(input_signature=batches.element_spec, autograph=False)
    def add_batch(number: tf.Tensor, batch: Any) -> None:
        inputs, truth = batch
        noise_key, vote_key = tf.unstack(tf.random.split(tf.stack([seed, number])))
        if noise:
            inputs = changed(inputs, data.Augmentation(jitter=noise), noise_key)
        metric.update_state(truth, task.answer(voter(vote_key), inputs, collection.num_points))

    for number, batch in batches:
        add_batch(number, batch)
    counts = metric.counts.numpy()
    classes = zip(collection.class_names, metric.class_means().numpy(), counts, strict=True)
    return {
        **task.means(metric),
        "clouds": int(counts.sum()),
        "num_points": collection.num_points,
        "noise": noise,
        "votes": votes,
        "per_class": {
            name: {task.class_figure: float(mean), "clouds": int(count)}
            for name, mean, count in classes
            if count
        },
    }
