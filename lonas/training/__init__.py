"""Recipes, the training loop, saved models, prediction and export."""
