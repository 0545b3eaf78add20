"""Wires the packages into search, resume, score and retrain."""
