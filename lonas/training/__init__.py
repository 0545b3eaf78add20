"""From genomes to a saved model: the race, a teacher, and the loop."""
