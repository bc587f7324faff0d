"""What all of tfpoint's layers share."""

import inspect
from typing import Any

import keras

from tfpoint import ops

Shape = tuple[int | None, ...]

register = keras.saving.register_keras_serializable("tfpoint")


class PointLayer(keras.layers.Layer):
    """A layer that may run native ops, and that casts its own inputs.

    A subclass keeps each argument of its constructor in an attribute of that name, for the config.
    """

    def __init__(self, **kwargs: Any) -> None:
        # Under mixed precision, Keras would round the coordinates to 16 bits.
        super().__init__(**{**kwargs, "autocast": False})

    @property
    def supports_jit(self) -> bool:
        """Keeps `fit` from choosing XLA, under which the slower portable backend would run."""
        return ops.current_backend() != "native"

    @supports_jit.setter
    def supports_jit(self, _: bool) -> None:
        """Ignores the default that Keras' constructor assigns."""

    def get_config(self) -> dict[str, Any]:
        own = [name for name in inspect.signature(self.__init__).parameters if name != "kwargs"]  # type: ignore[misc]
        shared = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype_policy.name}
        return shared | {name: getattr(self, name) for name in own}
