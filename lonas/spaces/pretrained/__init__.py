"""Structured pruning: sub-networks of a pretrained network, the donor, that start from its weights."""
