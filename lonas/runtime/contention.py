"""Stops PyTorch's threads from spinning for each other while other programs want the cores.

GNU OpenMP's threads spin between operators, which is fastest on an idle machine. On a busy one they burn
their turn waiting for a thread that is not running. Its wait policy is fixed at start-up, but it hardly
spins while it has more threads than there are CPUs (see GOMP_SPINCOUNT in its manual). So while the machine
is contended, a spare team of threads is kept asleep. No working thread is added or removed, so the results
do not change.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

SECONDS_BETWEEN_LOOKS = 0.1
# Of the time, the share that a thread spends waiting for a core.
CONTENDED, CLEAR = 0.15, 0.05
CLEAR_LOOKS = 10
_watching = threading.Lock()


def _seconds_queued(thread: int) -> float:
    return int(Path(f"/proc/self/task/{thread}/schedstat").read_text().split()[1]) / 1e9


class _SpareTeams:
    """OpenMP keeps a team for each thread that has run an operator, until that thread ends."""

    def __init__(self) -> None:
        self._dismissed = threading.Event()
        count = len(os.sched_getaffinity(0)) // max(1, torch.get_num_threads() - 1)
        self._leaders = [threading.Thread(target=self._sleep, daemon=True) for _ in range(count)]
        for leader in self._leaders:
            leader.start()

    def _sleep(self) -> None:
        torch.ones(2**16)  # Large enough to be filled in parallel.
        self._dismissed.wait()

    def dismiss(self) -> None:
        self._dismissed.set()
        for leader in self._leaders:
            leader.join()


def _watch(thread: int, stop: threading.Event) -> None:
    spares, clear_looks = None, 0
    before = time.monotonic(), _seconds_queued(thread)
    while not stop.wait(SECONDS_BETWEEN_LOOKS):
        now = time.monotonic(), _seconds_queued(thread)
        queued, before = (now[1] - before[1]) / (now[0] - before[0]), now
        clear_looks = clear_looks + 1 if queued < CLEAR else 0
        if queued > CONTENDED and not spares:
            spares = _SpareTeams()
        elif clear_looks >= CLEAR_LOOKS and spares:
            spares.dismiss()
            spares = None
    if spares:
        spares.dismiss()


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    """Only Linux tells how long a thread has queued, and only there does PyTorch use GNU OpenMP."""
    if (
        torch.get_num_threads() == 1
        or not Path("/proc/self/schedstat").exists()
        or not _watching.acquire(False)
    ):
        yield
        return
    stop = threading.Event()
    (watcher := threading.Thread(target=_watch, args=(threading.get_native_id(), stop), daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        _watching.release()
