"""What an export takes and gives, and how it describes itself to a caller."""

import json
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfpoint import answers
from tfpoint.description import LIKELY_UP_AXES, Channels, Description
from tfpoint.errors import InputError
from tfpoint.inference import graph

FORMAT_VERSION = 1
PREDICT, DESCRIBE = "serving_default", "describe"
DESCRIPTION_FILE = "tfpoint.json"

Endpoint = Callable[..., dict[str, tf.Tensor]]


def input_specs(description: Description) -> list[tf.TensorSpec]:
    specs = [
        tf.TensorSpec([None, None, description.channels.raw_count], tf.float64, "points"),
        tf.TensorSpec([None], tf.int32, "lengths"),
    ]
    if description.part_counts is not None:
        specs.append(tf.TensorSpec([None], tf.int32, "category"))
    return specs


def endpoints(score: answers.Scorer, description: Description) -> dict[str, Endpoint]:
    """The traced signatures, by name."""
    up_axes = (description.up_axis,) if description.up_axis else LIKELY_UP_AXES
    names = [name.encode("utf-8", "backslashreplace") for name in description.output_names]

    def predict(
        points: tf.Tensor, lengths: tf.Tensor, category: tf.Tensor | None = None
    ) -> dict[str, tf.Tensor]:
        # One error would fail every request in the server's batch, so a bad cloud becomes empty.
        size = tf.shape(points)[1]
        valid = (lengths > 0) & (lengths <= size)
        if category is not None:
            valid &= (category >= 0) & (category < len(description.class_names))
            category = tf.where(valid, category, 0)
        points = tf.pad(points, [[0, 0], [0, tf.maximum(1 - size, 0)], [0, 0]])
        found = graph.answer(
            score, description, up_axes, points, tf.where(valid, lengths, 0), category
        )
        usable = found.pop("usable")
        found["up_axis"] = tf.gather(up_axes, found["up_axis"])
        if description.task == "segmentation":
            return found | {name: found[name][:, :size] for name in ("labels", "confidence")}
        name = tf.gather(names, tf.argmax(found["probabilities"], axis=-1))
        return found | {"name": tf.where(usable, name, "")}

    # The server hands out no file of an export, and batches only what has a leading axis.
    def describe(request: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"description": tf.fill(tf.shape(request), description_text(description))}

    def traced(function: Endpoint, *specs: tf.TensorSpec) -> Endpoint:
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    return {
        PREDICT: traced(predict, *input_specs(description)),
        DESCRIBE: traced(describe, tf.TensorSpec([None], tf.int32, "request")),
    }


def description_text(description: Description) -> str:
    """The JSON of `DESCRIPTION_FILE`. Its `run` is for tfpoint's client, the rest for any other."""
    outputs = zip(description.output_labels.tolist(), description.output_names, strict=True)
    radii = description.channels.radii and description.channels.accepted_radii
    content = {
        "format_version": FORMAT_VERSION,
        "task": description.task,
        "channels": _channels(description.channels),
        "radius_range": radii,
        "up_axis": description.up_axis,
        "classes": [{"label": label, "name": name} for label, name in outputs],
        "categories": description.part_counts and description.class_names,
        "run": description.to_config(),
    }
    return json.dumps(content, indent=2) + "\n"


def parse_description(text: str | bytes) -> Description:
    try:
        content = json.loads(text)
        if (version := content["format_version"]) == FORMAT_VERSION:
            return Description.from_config(content["run"])
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError("The model's description is not one that tfpoint exported.") from None
    raise InputError(
        f"The export has format version {version}; this tfpoint reads version {FORMAT_VERSION}."
    )


def _channels(channels: Channels) -> list[dict[str, Any]]:
    """The columns of `points`. One without a range takes any finite number."""
    features: dict[str, dict[str, Any]] = {
        "normals": dict.fromkeys(("nx", "ny", "nz"), (-1, 1)),
        "colors": dict.fromkeys(("red", "green", "blue"), (0, 1)),
        "intensity": {"intensity": (0, channels.intensity_scale)},
    }
    ranges: dict[str, Any] = dict.fromkeys("xyz")
    for name in channels.features:
        ranges |= features[name]
    ranges |= dict.fromkeys(f"other{number}" for number in range(1, channels.others + 1))
    return [{"name": name, "range": bounds} for name, bounds in ranges.items()]
