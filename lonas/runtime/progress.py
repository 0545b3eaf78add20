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
    lasting: bool = False
    """The note is a result, which the next one must not replace."""
    share: float | None = None
    """How much of the work is done, where steps differ in cost."""

    @property
    def share_done(self) -> float:
        return self.done / max(1, self.total) if self.share is None else self.share


_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("listener", default=None)


def report_progress(
    task: str, done: int, total: int, note: str = "", lasting: bool = False, share: float | None = None
) -> None:
    if listener := _listener.get():
        listener(Progress(task, done, total, note, lasting, share))


@contextmanager
def listening(listener: Callable[[Progress], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def rough_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600)):
        if seconds >= 1.5 * length:
            return f"{float(f'{seconds / length:.2g}'):g} {unit}"
    return f"{round(seconds / 60)} minutes" if seconds >= 90 else "a minute"


def short_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else rough_duration(seconds)
