"""What a user chooses about a training."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tfpoint.data import Collection, Split, generate_shapes, load
from tfpoint.data.layouts import PROTOCOL_POINTS
from tfpoint.errors import InputError
from tfpoint.paths import as_path
from tfpoint.training.recipes import Recipe, find_recipe

SHAPES_EPOCHS = 6
SHAPES_POINTS = 512
# On a user's own clouds, the default epochs are those that show the model about this many.
OWN_CLOUDS_SEEN = {"classification": 20_000, "segmentation": 10_000}
OWN_MOST_EPOCHS = 100


@dataclass(frozen=True)
class Settings:
    """The command line's options, as JSON values. `None` leaves one to the recipe and the data.

    Attributes:
        data: a path or a benchmark's name; `None` for the built-in shapes.
        features: the input channels after xyz.
        up_axis, keep_scale, ignore_labels: as for `data.load`.
        rotate: augment by turning about the up axis.
        init: a run whose weights are the start.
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
    up_axis: str | None = None
    keep_scale: bool = False
    ignore_labels: list[str] = field(default_factory=list)
    class_weights: str | None = None
    rotate: bool | None = None
    init: str | None = None
    seed: int = 0
    precision: str = "float32"
    model_arguments: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def continuing(cls, stored: dict[str, Any], given: dict[str, Any]) -> Settings:
        """A run's own settings. Its data may have moved; nothing else that is given may differ."""
        inherited = stored["model_arguments"] if stored["init"] else {}
        if "model_arguments" in given:
            given = given | {"model_arguments": inherited | given["model_arguments"]}
        changes = [
            f"{_option(name)} {_show(value)} (the run has {_show(stored[name])})"
            for name, value in given.items()
            if name != "data" and value != stored[name]
        ]
        if changes:
            raise InputError(f"A run cannot be resumed with other settings: {', '.join(changes)}.")
        return cls(**stored | given)

    def load_data(self, **for_run: Any) -> Collection:
        recipe = find_recipe(self.recipe, self.model, self.task)
        if self.data is None:
            if (
                self.features
                or self.keep_scale
                or self.ignore_labels
                or self.up_axis not in (None, "y")
            ):
                raise InputError(
                    "The built-in shapes have no normals or other features, no sizes and no label "
                    "to ignore, and Y is up. Pass --data."
                )
            shapes = generate_shapes(
                self.num_points or SHAPES_POINTS, parts=self.task == "segmentation"
            )
            return replace(shapes, up_axis=self.up_axis)
        found = load(
            self.data,
            num_points=self.num_points,
            normals=None if self.features is None and recipe.normals else False,
            task=self.task,
            features=self.features or (),
            up_axis=self.up_axis,
            keep_scale=self.keep_scale,
            ignore_labels=self.ignore_labels,
            **for_run,
        )
        if self.num_points is None and recipe.num_points and found.part_counts:
            return replace(found, num_points=min(recipe.num_points, found.train.points.shape[1]))
        return found

    def training_split(self, collection: Collection, recipe: Recipe) -> Split:
        """That of `collection`, with the points that the recipe draws from."""
        is_cut = self.data and self.task == "classification" and not collection.is_own
        if recipe.redraws and is_cut and collection.num_points < PROTOCOL_POINTS:
            return replace(self, num_points=None).load_data().train
        return collection.train

    def completed(self, collection: Collection) -> Settings:
        """These settings with nothing left open, and good from any working directory."""
        recipe = self._recipe(collection)
        fraction = self.validation_fraction
        if fraction is None:
            fraction = 0.0 if collection.repeats_objects else recipe.validation_fraction
        path = as_path(self.data or "")
        return replace(
            self,
            data=str(path.absolute()) if self.data and path.exists() else self.data,
            epochs=self.epochs or (recipe.epochs if self.data else SHAPES_EPOCHS),
            num_points=collection.num_points,
            batch_size=self.batch_size or recipe.batch_size,
            validation_fraction=fraction,
            features=sorted(collection.channels.features),
            up_axis=collection.up_axis,
            class_weights=self.class_weights or recipe.class_weights,
            rotate=recipe.augmentation.rotate if self.rotate is None else self.rotate,
        )

    def adjusted_recipe(self, collection: Collection) -> Recipe:
        """The recipe that `completed` settings amount to."""
        names = ("epochs", "num_points", "batch_size", "validation_fraction", "class_weights")
        recipe = self._recipe(collection)
        return replace(
            recipe,
            normals=collection.has_normals,
            augmentation=replace(recipe.augmentation, rotate=bool(self.rotate)),
            **{name: getattr(self, name) for name in names},
        )

    def _recipe(self, collection: Collection) -> Recipe:
        recipe = find_recipe(self.recipe, self.model, self.task)
        if self.recipe != "modern" or not collection.is_own:
            return recipe
        # A user's clouds are few, skewed, and face every way.
        epochs = round(OWN_CLOUDS_SEEN[self.task] / len(collection.train))
        return replace(
            recipe,
            epochs=min(max(epochs, recipe.epochs), OWN_MOST_EPOCHS),
            batch_size=16,
            muon=False,  # It trails Adam over its first few dozen steps.
            learning_rate=2e-3,
            augmentation=replace(recipe.augmentation, rotate=True),
            class_weights="sqrt",
        )


def show_arguments(model_arguments: dict[str, Any]) -> list[str]:
    """Each argument as `--set` takes it."""
    return [
        f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for name, value in model_arguments.items()
    ]


def _option(name: str) -> str:
    return {"task": "the task", "model_arguments": "--set", "ignore_labels": "--ignore-label"}.get(
        name, f"--{name.replace('_', '-')}"
    )


def _show(value: Any) -> str:
    if isinstance(value, dict):
        value = show_arguments(value)
    return (", ".join(value) or "none") if isinstance(value, list) else str(value)
