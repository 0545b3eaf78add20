"""Each module here whose `fitnesses()` returns some adds them to lonas."""
