"""The papers' main figures, and how a run departs from the way that they were got."""

from dataclasses import replace
from typing import Any

from tfpoint.data import Collection
from tfpoint.training.recipes import PAPER, Recipe
from tfpoint.training.settings import Settings, show_arguments
from tfpoint.training.tasks import TASKS

# Percentages, in the order of `Task.titles`. PointNet++'s are those that later papers quote.
BENCHMARKS: dict[str, dict[str, tuple[float, ...]]] = {
    "modelnet40": {"psnet": (93.1, 90.4), "oecnn": (92.7,), "pointnet2": (90.7,)},
    "scanobjectnn-obj_only": {"psnet": (86.6, 84.3)},
    "scanobjectnn-obj_bg": {"psnet": (86.6, 83.4)},
    "scanobjectnn-pb_t50_rs": {"psnet": (82.2, 78.6), "pointnet2": (77.9, 75.4)},
    "shapenetpart": {"psnet": (86.2,), "oecnn": (85.5,), "pointnet2": (85.1, 81.9)},
}

_ALWAYS = {
    ("pointnet2", "classification"): ["no random shift or scale, which the model would undo"],
    ("pointnet2", "segmentation"): ["the category is an input, unlike in the reference SSG code"],
}


def as_fractions(task: str, percentages: tuple[float, ...]) -> dict[str, float]:
    keys = TASKS[task].titles
    return {key: round(value / 100, 4) for key, value in zip(keys, percentages, strict=False)}


def comparison(settings: Settings, recipe: Recipe, collection: Collection) -> dict[str, Any] | None:
    """The published figures and the departures, for a benchmark trained by the paper's recipe."""
    percentages = BENCHMARKS.get(collection.benchmark or "", {}).get(settings.model)
    if settings.recipe != "paper" or percentages is None:
        return None
    return {
        "figures": as_fractions(settings.task, percentages),
        "departures": departures(settings, recipe, collection),
    }


def departures(
    settings: Settings, recipe: Recipe, collection: Collection, num_points: int | None = None
) -> list[str]:
    """`num_points` is the paper's for this figure, if that is not its usual number."""
    paper = PAPER[settings.model, settings.task]
    paper = replace(paper, num_points=num_points or paper.num_points)
    found = [
        f"{title} {getattr(recipe, name)}, not {getattr(paper, name)}"
        for name, title in [
            ("name", "recipe"),
            ("epochs", "epochs"),
            ("num_points", "points"),
            ("batch_size", "batch size"),
            ("class_weights", "class weights"),
        ]
        if getattr(recipe, name) != getattr(paper, name)
    ]
    if recipe.normals != paper.normals:
        found.append("with normals" if recipe.normals else "without normals")
    if recipe.validation_fraction:
        found.append(f"{recipe.validation_fraction:.0%} of the training split held out")
    if recipe.name == paper.name and recipe.augmentation != paper.augmentation:
        found.append("with rotation" if recipe.augmentation.rotate else "without rotation")
    if settings.init:
        found.append("started from another run's weights")
    if settings.precision != "float32":
        found.append(settings.precision)
    return [
        *found,
        *show_arguments(settings.model_arguments),
        *_ALWAYS.get((settings.model, settings.task), ()),
        *collection.departures,
    ]
