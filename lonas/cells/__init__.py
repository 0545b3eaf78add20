"""NAS-Bench cells as graphs, and tables of their accuracies."""
