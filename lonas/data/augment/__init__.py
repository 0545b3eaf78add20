"""Data augmentation of whole batches, and the tests of which kinds keep a set's labels."""
