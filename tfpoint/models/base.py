"""What all of tfpoint's models share."""

from typing import Any

import keras

from tfpoint import layers
from tfpoint.ops import arguments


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
    def from_config(cls, config: dict[str, Any]) -> "PointModel":
        config, previous = dict(config), keras.config.dtype_policy()
        keras.config.set_dtype_policy(config.pop("policy"))
        try:
            return cls(**config)
        finally:
            keras.config.set_dtype_policy(previous)


def points_input(extra_channels: int) -> keras.KerasTensor:
    if extra_channels != 0:
        arguments.positive_int("extra_channels", extra_channels)
    return keras.Input((None, 3 + extra_channels), dtype="float32", name="points")


def classification_head(
    x: keras.KerasTensor, num_classes: int, dropout: float, activation: str | None
) -> keras.KerasTensor:
    for number, units in enumerate((512, 256), start=1):
        x = layers.DenseUnit(units, name=f"head{number}")(x)
        x = keras.layers.Dropout(dropout, name=f"dropout{number}")(x)
    units = arguments.positive_int("num_classes", num_classes)
    return keras.layers.Dense(units, activation, dtype="float32", name="predictions")(x)
