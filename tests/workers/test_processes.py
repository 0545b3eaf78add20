import os
import signal
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

import lonas
from lonas.workers.pool import KILLED_ITS_WORKER, Pool
from lonas.workers.process import ProcessWorker
from tests.support import TINY, scored, start, state_of, tiny_config, wait_until

# Workers import these from a file of their own, which spares them torch.
TASKS = """
import os, pathlib, signal

def setup(number):
    return work

def never_starts(number):
    os._exit(3)

def work(task):
    marker = pathlib.Path("died")
    if task == "always" or (task == "once" and not marker.exists()):
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    print("noise")
    return 1 / 0 if task == "bug" else os.getpid()
"""


@pytest.fixture
def pool_of(tmp_path, monkeypatch):
    Path("worker_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    tasks = __import__("worker_tasks")
    return lambda name: closing(Pool(list(map(partial(ProcessWorker, getattr(tasks, name)), range(2)))))


def test_workers_live_long_and_end_with_the_pool(pool_of):
    with pool_of("setup") as pool:
        processes = {process for _ in range(3) for _, process in pool.run(range(20))}
    assert 1 <= len(processes) <= 2 and os.getpid() not in processes
    assert not any(map(psutil.pid_exists, processes))


def test_a_task_gets_one_second_chance(pool_of):
    with pool_of("setup") as pool:
        assert isinstance(dict(pool.run(["once", "a"]))["once"], int)
        results = dict(pool.run(["always", "b", "c"]))
    assert results.pop("always") == KILLED_ITS_WORKER
    assert [type(each) for each in results.values()] == [int, int]


def test_errors_reach_the_driver(pool_of):
    with pool_of("setup") as pool, pytest.raises(ZeroDivisionError):
        list(pool.run(["bug"]))
    with pool_of("never_starts") as pool, pytest.raises(lonas.LonasError, match="exit status 3"):
        list(pool.run(["a"]))


def test_the_history_survives_a_killed_worker_and_ignores_the_worker_count(tmp_path):
    longer, run = {"generations": 20, "draws": 2, "tournaments": 2}, tmp_path / "run"
    process = start(
        "search", "--config", tiny_config(tmp_path / "c.toml", **longer), "--workers", 2, "--out", run
    )
    wait_until(lambda: scored(run) >= 4, process)
    workers = psutil.Process(process.pid).children()
    assert len(workers) == 2
    workers[0].send_signal(signal.SIGKILL)
    assert not state_of(run).finished
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert state_of(run) == state_of(lonas.search(**TINY | longer).folder)
