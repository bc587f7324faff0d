"""Recipes, the training loop, the folder that a run leaves, and the papers' studies."""

from tfpoint.training.distribution import Cluster
from tfpoint.training.evaluation import evaluate
from tfpoint.training.recipes import Recipe, find_recipe
from tfpoint.training.session import Observer, Training

__all__ = ["Cluster", "Observer", "Recipe", "Training", "evaluate", "find_recipe"]
