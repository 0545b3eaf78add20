"""Deduplication: near duplicates, related images, and the images that a model has seen."""
