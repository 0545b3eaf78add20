"""Search, resume and score."""
