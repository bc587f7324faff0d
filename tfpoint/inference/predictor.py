"""A run's model, in this process."""

import os
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from tfpoint import answers
from tfpoint.description import LIKELY_UP_AXES, Description
from tfpoint.inference import graph
from tfpoint.inference.labeler import Labeler
from tfpoint.training.run_folder import RunFolder


def load(run: str | os.PathLike[str]) -> Predictor:
    """The predictor of a run's folder. It needs none of the training data."""
    folder = RunFolder(run)
    description = folder.read_description()
    return Predictor(folder.read_model(), description)


class Predictor(Labeler):
    """A Keras `model`, and the `description` of its inputs and outputs."""

    def __init__(self, model: keras.Model, description: Description) -> None:
        super().__init__(description)
        self.model = model
        self._graphs: dict[tuple[str, ...], Callable[..., dict[str, tf.Tensor]]] = {}

    def _graph(self, up_axes: tuple[str, ...]) -> Callable[..., dict[str, tf.Tensor]]:
        if up_axes not in self._graphs:
            description = self.description
            score = answers.scorer_of(self.model, description)
            points = tf.TensorSpec([None, None, description.channels.raw_count], tf.float64)
            self._graphs[up_axes] = tf.function(
                partial(graph.answer, score, description, up_axes),
                input_signature=[points, *[tf.TensorSpec([None], tf.int32)] * 2],
                autograph=False,
            )
        return self._graphs[up_axes]

    def _run(
        self, up_axis: str | None, points: np.ndarray, lengths: np.ndarray, category: np.ndarray
    ) -> dict[str, np.ndarray]:
        up_axes = (up_axis,) if up_axis else LIKELY_UP_AXES
        outputs = self._graph(up_axes)(points, lengths, category)
        arrays = {name: tensor.numpy() for name, tensor in outputs.items()}
        return arrays | {"up_axis": np.array(up_axes)[arrays["up_axis"]]}
