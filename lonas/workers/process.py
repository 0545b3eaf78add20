"""A worker in a child process.

It talks over its standard streams. Unlike multiprocessing, that needs no `__main__` guard in the
caller's script, and the child ends by itself when its parent dies.
"""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from lonas.workers.pool import Service, Setup, WorkerDied


class ProcessWorker:
    def __init__(self, setup: Setup, number: int) -> None:
        self._setup, self._number = setup, number

    def start(self) -> Future[Any]:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C goes to the parent alone, which then stops its workers.
        )
        self._thread = ThreadPoolExecutor(1)
        return self._thread.submit(self._call, "prepare", self._setup, self._number)

    def submit(self, task: Any) -> Future[Any]:
        return self._thread.submit(self._call, "do", task)

    def stop(self) -> None:
        self._process.kill()
        self._thread.shutdown()
        with suppress(BrokenPipeError), self._process:  # Closes the pipes and reaps the child.
            pass

    def _call(self, *message: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise WorkerDied(f"exit status {self._process.wait()}") from error
        if isinstance(reply, Exception):
            raise reply
        return reply


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a library prints must not end up among the replies.
    service = Service()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = getattr(service, method)(*arguments)
            except Exception as error:
                reply = error
            replies.write(pickle.dumps(reply))


if __name__ == "__main__":
    _serve()
