"""Recipes, the training loop, and the folder that a run leaves."""

from tfpoint.training.classification import ClassifierTraining
from tfpoint.training.recipes import RECIPES, Recipe

__all__ = ["RECIPES", "ClassifierTraining", "Recipe"]
