"""What all of tfpoint's models share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras

from tfpoint import layers
from tfpoint.ops import arguments

# The names of the layers that have a column for each label.
LAST_LAYERS = ("logits", "predictions")


class PointModel(keras.Model):
    """A Functional model that is saved as the arguments of its constructor."""

    def __init__(self, inputs: Any, outputs: Any, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, **kwargs)
        self.settings = settings
        self._built_under = keras.config.dtype_policy().name

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras would cast rounded coordinates back to float32, and so hide the loss.
        points: Any = inputs.get("points") if isinstance(inputs, dict) else inputs
        if hasattr(points, "dtype"):
            arguments.refuse_rounded("points", points.dtype)
            arguments.check_layout("points", points.shape, 3 + self.settings["extra_channels"])
        return super().__call__(inputs, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {
            **self.settings,
            "name": self.name,
            "trainable": self.trainable,
            "policy": self._built_under,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> PointModel:
        config = dict(config)
        with dtype_policy(config.pop("policy")):
            return cls(**config)


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Keras' global policy, for the layers that are made inside the block."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def settings_of(constructor_locals: dict[str, Any]) -> dict[str, Any]:
    """A model's own arguments, given `locals()` at the start of its constructor."""
    others = ("self", "name", "kwargs", "__class__")
    return {name: value for name, value in constructor_locals.items() if name not in others}


class Inputs(NamedTuple):
    """A model's `tensors`, the cloud made of them, and the one-hot category if there is one."""

    tensors: Any
    cloud: layers.CanonicalCloud
    category: keras.KerasTensor | None

    def with_category(self, x: keras.KerasTensor) -> keras.KerasTensor:
        if self.category is None:
            return x
        return keras.layers.Concatenate(name="with_category")([x, self.category])


def make_inputs(extra_channels: int, normalize: bool, num_categories: int | None = None) -> Inputs:
    if extra_channels != 0:
        arguments.positive_int("extra_channels", extra_channels)
    points = keras.Input((None, 3 + extra_channels), dtype="float32", name="points")
    cloud = layers.Canonicalization(arguments.flag("normalize", normalize), name="cloud")(points)
    if num_categories is None:
        return Inputs(points, cloud, None)
    category = keras.Input((), dtype="int32", name="category")
    one_hot = layers.CategoryEncoding(num_categories, name="one_hot")(category)
    return Inputs({"points": points, "category": category}, cloud, one_hot)


def head(x: keras.KerasTensor, widths: Sequence[int], dropout: float) -> keras.KerasTensor:
    """Units, with dropout after each."""
    for width in widths:
        x = layers.DenseUnit(width, name=f"head{width}")(x)
        x = keras.layers.Dropout(dropout, name=f"dropout{width}")(x)
    return x


def class_scores(
    x: keras.KerasTensor, num_classes: int, dropout: float, activation: str | None
) -> keras.KerasTensor:
    units = arguments.positive_int("num_classes", num_classes)
    x = head(x, (512, 256), dropout)
    return keras.layers.Dense(units, activation, dtype="float32", name="predictions")(x)


def part_scores(
    x: keras.KerasTensor, cloud: layers.CanonicalCloud, num_parts: int, activation: str | None
) -> keras.KerasTensor:
    """A row for each input point, in the input's order."""
    units = arguments.positive_int("num_parts", num_parts)
    logits = keras.layers.Dense(units, dtype="float32", name="logits")(x)
    logits = layers.Grouping(name="input_order")(logits, cloud.positions)
    return keras.layers.Activation(activation, dtype="float32", name="predictions")(logits)
