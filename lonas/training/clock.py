"""The time of a fit or a timed training, which a kill does not forget, and a training's pace against it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lonas.errors import LonasError
from lonas.runs.plan import TimeSpent

SECONDS_BETWEEN_SAVES = 1
# How far from its time, as a share, a fit may end before its epochs are cut short or drawn out.
LATE, EARLY = 0.02, 0.05


class Clock:
    def __init__(self, total: float, began: float) -> None:
        self.total, self._began = total, began

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self.total - self.spent

    def is_past(self, seconds: float | None) -> bool:
        return seconds is not None and self.spent > seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._began += time.monotonic() - began

    @contextmanager
    def kept_in(self, path: Path) -> Iterator[None]:
        """Add the time that earlier processes spent there, and keep saving the sum."""
        stop = threading.Event()
        self._began -= TimeSpent.read(path).seconds if path.exists() else 0

        def keep_saving() -> None:
            is_last = False
            while not is_last:
                is_last = stop.wait(SECONDS_BETWEEN_SAVES)
                with suppress(LonasError):  # The work itself will report a full disk.
                    TimeSpent(seconds=self.spent).write(path)

        (thread := threading.Thread(target=keep_saving, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


class Pacer:
    """Shortens or lengthens the remaining epochs alike, once the machine has left their planned times."""

    def __init__(
        self, clock: Clock, epoch_seconds: list[float], closing_seconds: float, most_epochs: int
    ) -> None:
        self._longest = max(1, most_epochs / len(epoch_seconds))
        self._clock, self._planned, self._closing = clock, epoch_seconds, closing_seconds
        self._expected = self._taken = 0.1 * sum(epoch_seconds)  # So that one slow epoch does not decide.
        self._last: tuple[float, float] | None = None

    def __call__(self, done: int) -> float:
        clock = self._clock
        if self._last:
            self._expected += self._last[1]
            self._taken += clock.spent - self._last[0]
        needed = sum(self._planned[done:]) * self._taken / self._expected
        left = clock.left - self._closing
        least, most = (left - EARLY * clock.total) / needed, max(0, left + LATE * clock.total) / needed
        share = min(max(1, least), most, self._longest)
        self._last = clock.spent, share * self._planned[done]
        return share
