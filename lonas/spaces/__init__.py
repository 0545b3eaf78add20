"""The search spaces, a folder each, and what the rest of lonas knows of them."""
