"""Settings, and the run folder with its checkpoint."""
