"""Training-free scores of any module."""
