"""The Reg search space: genomes, their costs, and how they are sampled and mutated."""
