"""Makes a run of a Keras model that was trained elsewhere."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tfpoint.description import FEATURES, Channels, Description, checked_up_axis
from tfpoint.errors import InputError
from tfpoint.ops import arguments
from tfpoint.paths import flush
from tfpoint.training.run_folder import RunFolder


def save(
    model: keras.Model,
    path: str | os.PathLike[str],
    *,
    class_names: Sequence[Any] | None = None,
    num_points: int | None = None,
    features: Sequence[str] = (),
    up_axis: str = "z",
    part_counts: Sequence[int] | None = None,
) -> None:
    """Writes a folder for `tfpoint.load` and `tfpoint predict`.

    The model will be given clouds in the unit sphere, as `from_clouds` gives them.

    Args:
        model: from `[B, N, 3 + C]` to scores `[B, classes]` or `[B, N, labels]`.
        class_names: one for each score or, with `part_counts`, for each category.
        num_points: as in its training. By default the model's own N, or 1,024 if that is free.
        features: what the C channels are, of `normals`, `colors` and `intensity`, in that order.
            Files can supply only those.
        up_axis: that of the arrays that it was trained on, which is also the one to expect.
        part_counts: the parts of each category, if it takes `{"points", "category"}`.
    """
    folder = RunFolder(path)
    folder.refuse_if_taken()
    up_axis = checked_up_axis(up_axis)
    size, columns = _input_shape(model)
    if list(features) != [name for name in FEATURES if name in features]:
        raise InputError(f"features must be some of {list(FEATURES)}, in that order: {features}.")
    channels = Channels(tuple(features))
    if (columns := columns or channels.raw_count) < channels.raw_count:
        raise InputError(f"The model takes {columns} columns, too few for xyz and {features}.")
    num_points = arguments.positive_int("num_points", num_points or size or 1024)
    counts = None if part_counts is None else arguments.positive_ints("part_counts", part_counts)
    if size and size != num_points:
        raise InputError(f"The model takes {size} points, not num_points={num_points}.")
    if (counts is None) == (len(getattr(model, "inputs", ())) > 1):
        raise InputError("part_counts is for a model that takes a category, and it needs them.")

    points = np.random.default_rng(0).uniform(-0.5, 0.5, (2, num_points, columns)).astype("f")
    probe = points if counts is None else {"points": points, "category": np.zeros(2, np.int32)}
    scores = np.asarray(model(probe, training=False), np.float32)
    if scores.shape[:-1] not in ((2,), (2, num_points)) or scores.shape[-1] < 2:
        raise InputError(
            "The model must give two or more scores for each cloud or each point; "
            f"for {list(points.shape)} it gave {list(scores.shape)}."
        )
    count = scores.shape[-1] if counts is None else len(counts)
    description = Description(
        "classification" if scores.ndim == 2 else "segmentation",
        tuple(map(str, range(count) if class_names is None else class_names)),
        counts,
        num_points,
        replace(channels, others=columns - channels.raw_count),
        up_axis=up_axis,
        model_up_axis=up_axis,
        logits=not (scores.min() >= 0 and np.allclose(scores.sum(axis=-1), 1, atol=0.02)),
    )
    names = description.class_names
    if (
        len(set(names)) != count
        or len(names) != count
        or len(description.output_names) != scores.shape[-1]
    ):
        raise InputError(
            f"The model gives {scores.shape[-1]} scores, which {len(set(names))} distinct "
            f"class_names{' and these part_counts' * bool(counts)} do not match."
        )
    _write(folder, model, description)


def _input_shape(model: keras.Model) -> tuple[int | None, int | None]:
    """N and the columns, as far as the model says."""
    shapes = [tensor.shape for tensor in getattr(model, "inputs", ())]
    shapes.append((model.get_build_config() or {}).get("input_shape", ()))
    return next(((shape[1], shape[2]) for shape in shapes if len(shape) == 3), (None, None))


def _write(folder: RunFolder, model: keras.Model, description: Description) -> None:
    """Leaves nothing unless the model loads again."""
    folder.path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.path, prefix=".partial-") as scratch:
        saved = Path(scratch, "model.keras")
        try:
            model.save(saved)
            keras.saving.load_model(saved, compile=False)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(
                "The model cannot be loaded again. Register its own layers with "
                "keras.saving.register_keras_serializable, and use no Lambda of a Python function."
            ) from error
        flush(saved)
        saved.replace(folder.path / saved.name)
    folder.write_config(description.to_config())
