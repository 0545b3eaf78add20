import itertools
import os
import sys
import time

import pytest
import torch

from lonas.runtime import contention
from lonas.runtime.hardware import using_threads


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how long a thread queues")
def test_spare_threads_outnumber_the_cpus_only_while_the_machine_is_crowded(monkeypatch):
    def threads():
        return set(os.listdir("/proc/self/task"))  # noqa: PTH208

    def wait_for(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    step, queued = [0], itertools.accumulate(iter(lambda: step[0], None))
    monkeypatch.setattr(contention, "_seconds_queued", lambda thread: next(queued))
    monkeypatch.setattr(contention, "SECONDS_BETWEEN_LOOKS", 0.01)
    with using_threads(2):
        torch.ones(2**16)
        usual, step[0] = threads(), 1
        # Each spare team has its leader and one more thread.
        wait_for(lambda: len(threads() - usual) >= 2 * len(os.sched_getaffinity(0)))
        step[0] = 0
        wait_for(lambda: threads() <= usual)
        assert torch.get_num_threads() == 2
