"""How long work says where it is. Only the command line listens and prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    task: str
    done: int
    total: int
    note: str = ""


_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("listener", default=None)


def report_progress(task: str, done: int, total: int, note: str = "") -> None:
    if listener := _listener.get():
        listener(Progress(task, done, total, note))


@contextmanager
def listening(listener: Callable[[Progress], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
