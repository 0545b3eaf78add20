"""Runs scorings in this process, in a pool of processes, or on Ray."""
