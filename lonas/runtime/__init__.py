"""The process and its machine: devices, threads, signals, seeds and progress."""
