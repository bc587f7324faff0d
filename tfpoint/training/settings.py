"""What a user chooses about a training."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from tfpoint.data import Collection, generate_shapes, load
from tfpoint.errors import InputError
from tfpoint.training.recipes import Recipe, find_recipe

SHAPES_EPOCHS = 6
SHAPES_POINTS = 512
FEATURES = ("normals",)


@dataclass(frozen=True)
class Settings:
    """The command line's options, as JSON values. `None` leaves one to the recipe and the data.

    Attributes:
        data: a path or a benchmark's name; `None` for the built-in shapes.
        features: the input channels after xyz.
        precision: the name of a Keras dtype policy.
        model_arguments: for the model's constructor.
    """

    task: Literal["classification", "segmentation"] = "classification"
    model: str = "oecnn"
    data: str | None = None
    recipe: str = "modern"
    epochs: int | None = None
    num_points: int | None = None
    batch_size: int | None = None
    validation_fraction: float | None = None
    features: list[str] | None = None
    seed: int = 0
    precision: str = "float32"
    model_arguments: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def continuing(cls, stored: dict[str, Any], given: dict[str, Any]) -> "Settings":
        """A run's own settings. Its data may have moved; nothing else that is given may differ."""
        changes = [
            f"{_option(name)} {_show(value)} (the run has {_show(stored[name])})"
            for name, value in given.items()
            if name != "data" and value != stored[name]
        ]
        if changes:
            raise InputError(f"A run cannot be resumed with other settings: {', '.join(changes)}.")
        return cls(**stored | given)

    def load_data(self) -> Collection:
        for feature in set(self.features or ()).difference(FEATURES):
            raise InputError(f"--features takes {', '.join(FEATURES)} or none; received {feature}.")
        recipe = find_recipe(self.recipe, self.model, self.task)
        normals: bool | None = "normals" in (self.features or ())
        if self.data is None:
            if normals:
                raise InputError("The built-in shapes have no normals; pass --data that has them.")
            return generate_shapes(
                self.num_points or SHAPES_POINTS, parts=self.task == "segmentation"
            )
        if self.features is None and recipe.normals:
            normals = None
        found = load(self.data, num_points=self.num_points, normals=normals, task=self.task)
        if self.num_points is None and recipe.num_points and found.part_counts:
            return replace(found, num_points=min(recipe.num_points, found.train.points.shape[1]))
        return found

    def completed(self, collection: Collection) -> "Settings":
        """These settings with nothing left open, and good from any working directory."""
        recipe = find_recipe(self.recipe, self.model, self.task)
        fraction = self.validation_fraction
        if fraction is None:
            fraction = 0.0 if collection.repeats_objects else recipe.validation_fraction
        path = Path(self.data or "").expanduser()
        return replace(
            self,
            data=str(path.absolute()) if self.data and path.exists() else self.data,
            epochs=self.epochs or (recipe.epochs if self.data else SHAPES_EPOCHS),
            num_points=collection.num_points,
            batch_size=self.batch_size or recipe.batch_size,
            validation_fraction=fraction,
            features=["normals"] if collection.has_normals else [],
        )

    def adjusted_recipe(self) -> Recipe:
        """The recipe that `completed` settings amount to."""
        names = ("epochs", "num_points", "batch_size", "validation_fraction")
        return replace(
            find_recipe(self.recipe, self.model, self.task),
            normals="normals" in (self.features or ()),
            **{name: getattr(self, name) for name in names},
        )


def show_arguments(model_arguments: dict[str, Any]) -> list[str]:
    """Each argument as `--set` takes it."""
    return [
        f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for name, value in model_arguments.items()
    ]


def _option(name: str) -> str:
    return {"task": "the task", "model_arguments": "--set"}.get(name, f"--{name.replace('_', '-')}")


def _show(value: Any) -> str:
    if isinstance(value, dict):
        value = show_arguments(value)
    return (", ".join(value) or "none") if isinstance(value, list) else str(value)
