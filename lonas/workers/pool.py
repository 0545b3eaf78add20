"""Hands tasks to long-lived workers, and replaces the workers that die."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol, TypeVar

from lonas.errors import LonasError

DEATHS_BEFORE_FAILURE = 2
FAILED_STARTS_ALLOWED = 3
KILLED_ITS_WORKER = "its worker died twice"

Task = TypeVar("Task", bound=Hashable)
# Sent to each worker once. Called there with the worker's number, it returns the function that does tasks.
Setup = Callable[[int], Callable[[Any], Any]]


class WorkerDied(Exception):
    pass


class Worker(Protocol):
    """Its futures raise WorkerDied if the process or its machine is lost."""

    def start(self) -> Future[Any]: ...

    def submit(self, task: Any) -> Future[Any]: ...

    def stop(self) -> None: ...


class Pool:
    def __init__(self, workers: Sequence[Worker]) -> None:
        self._workers = workers
        self._idle: deque[Worker] = deque()
        self._starting = {worker.start(): worker for worker in workers}
        self._failed_starts: Counter[Worker] = Counter()

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        """Yield each task with its result as it finishes, or with KILLED_ITS_WORKER."""
        waiting = deque(tasks)
        running: dict[Future[Any], tuple[Worker, Task]] = {}
        deaths: Counter[Task] = Counter()
        while waiting or running:
            while waiting and self._idle:
                worker, task = self._idle.popleft(), waiting.popleft()
                running[worker.submit(task)] = worker, task
            for future in wait([*running, *self._starting], return_when=FIRST_COMPLETED).done:
                if future in self._starting:
                    self._welcome(future)
                    continue
                worker, task = running.pop(future)
                if not isinstance(future.exception(), WorkerDied):
                    self._idle.append(worker)
                    yield task, future.result()
                    continue
                self._restart(worker)
                # Workers that died while idle must not use up the second chance of this task.
                while self._idle:
                    self._recheck(self._idle.pop())
                deaths[task] += 1
                if deaths[task] < DEATHS_BEFORE_FAILURE:
                    waiting.appendleft(task)
                else:
                    yield task, KILLED_ITS_WORKER

    def _welcome(self, start: Future[Any]) -> None:
        worker = self._starting.pop(start)
        if not isinstance(start.exception(), WorkerDied):
            start.result()
            self._failed_starts[worker] = 0
            self._idle.append(worker)
            return
        self._failed_starts[worker] += 1
        if self._failed_starts[worker] >= FAILED_STARTS_ALLOWED:
            raise LonasError(f"A worker keeps dying as it starts ({start.exception()}). Try fewer --workers.")
        self._restart(worker)

    def _recheck(self, worker: Worker) -> None:
        self._starting[worker.submit(None)] = worker

    def _restart(self, worker: Worker) -> None:
        worker.stop()
        self._starting[worker.start()] = worker

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


class Service:
    """The worker's end. A task of None only asks whether it is alive."""

    def prepare(self, setup: Setup, number: int) -> None:
        self._work = setup(number)

    def do(self, task: Any) -> Any:
        return None if task is None else self._work(task)
