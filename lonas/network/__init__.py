"""Genomes and cells as PyTorch modules."""
