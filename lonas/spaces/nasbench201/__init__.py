"""The cells of NAS-Bench-201, whose published accuracies judge searches."""
