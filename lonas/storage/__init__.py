"""Atomic, versioned files, and CSV input."""
