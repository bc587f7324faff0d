"""Starts a training from another run's weights."""

from typing import Any

import keras

from tfpoint.description import Description
from tfpoint.errors import InputError
from tfpoint.models.base import LAST_LAYERS
from tfpoint.training.run_folder import RunFolder

# These decide the shapes and the meaning of the weights.
_BINDING = {
    "task": "task",
    "model": "--model",
    "features": "--features",
    "keep_scale": "--keep-scale",
}


def inherited_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Adds to the `given` settings those that come with the run that `init` names."""
    if not given.get("init"):
        return given
    folder = RunFolder(given["init"])
    theirs = folder.read_config().get("settings")
    if not theirs:
        raise InputError(f"--init needs a run of train-cls or train-seg; {folder.path} is none.")
    ours = {"task": "classification", **given}
    for name, option in _BINDING.items():
        if ours.get(name, theirs[name]) != theirs[name]:
            raise InputError(
                f"--init: the {option} of {folder.path} is {theirs[name] or 'none'}, "
                f"not {ours[name] or 'none'}."
            )
    arguments = theirs["model_arguments"] | given.get("model_arguments", {})
    return (
        {name: theirs[name] for name in (*_BINDING, "num_points")}
        | given
        | {"model_arguments": arguments}
    )


def copy_weights(source: RunFolder, network: keras.Model, description: Description) -> None:
    """Copies each layer that has a match. The last is kept only if the labels are the same."""
    same_labels = source.read_description().output_names == description.output_names
    stored = {layer.name: layer.get_weights() for layer in source.read_model().layers}
    for layer in network.layers:
        weights = stored.get(layer.name, [])
        fits = [array.shape for array in weights] == [tuple(own.shape) for own in layer.weights]
        if fits and (same_labels or layer.name not in LAST_LAYERS):
            layer.set_weights(weights)
