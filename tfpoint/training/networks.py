"""Builds the network that a training's settings name."""

import inspect
from typing import Any

import keras

from tfpoint.errors import InputError
from tfpoint.models.base import dtype_policy
from tfpoint.training.settings import Settings, show_arguments
from tfpoint.training.tasks import Task

_NOT_SETTABLE = ("extra_channels", "classifier_activation", "name")


def build_network(
    task: Task, settings: Settings, extra_channels: int, policy: str = "float32", **fixed: Any
) -> keras.Model:
    """The same settings give the same starting weights."""
    network, chosen = task.network(settings.model), settings.model_arguments
    valid = [
        name
        for name, parameter in inspect.signature(network.__init__).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name not in _NOT_SETTABLE
    ]
    for name in chosen:
        if name not in valid:
            raise InputError(f"--set: {settings.model} has no {name}; it has {', '.join(valid)}.")
    keras.utils.set_random_seed(settings.seed)
    try:
        with dtype_policy(policy):
            return network(*task.sizes, extra_channels=extra_channels, **chosen, **fixed)
    except (TypeError, ValueError) as error:
        if not chosen:
            raise
        raise InputError(f"--set {' '.join(show_arguments(chosen))}: {error}") from None
