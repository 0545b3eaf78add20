"""The time that a fit or a timed training has, how it is shared out, and a training's pace against it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lonas.errors import LonasError
from lonas.runs.timetable import TimeSpent

SECONDS_BETWEEN_SAVES = 1
# Shares of the time that is left when each step begins. Training gets the rest.
RACE_SHARE, CHECK_SHARE, TIMING_SHARE = 0.12, 0.02, 0.015
# Beside a donor, and with no unlabelled images, a teacher adds under a point, and gets the second share.
TEACHER_SHARE, SECOND_TEACHER_SHARE = 0.35, 0.04
# About what training gets of a whole fit.
TRAINING_SHARE = 0.8
# On a machine that has slowed down, a race is cut off when it is late by this share.
OVERRUN_SHARE = 0.06
# For loading the converter, converting, and the report.
EXPORT_SECONDS = {"onnx": 10, "tflite": 4}
# How early, as a share, a fit may end before its epochs are drawn out. It may not run late, since any
# quantisation-aware training comes on top.
EARLY = 0.02


class TimeBudget:
    """In seconds. A kill does not forget the time that was spent."""

    def __init__(self, total: float, began: float) -> None:
        self.total, self._began = total, began

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self.total - self.spent

    def deadline(self, share: float) -> float:
        """The seconds spent at which to cut off a step that has this share of the time left."""
        return self.spent + (share + OVERRUN_SHARE) * self.left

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
        self, budget: TimeBudget, epoch_seconds: list[float], closing_seconds: float, most_epochs: int
    ) -> None:
        self._longest = max(1, most_epochs / len(epoch_seconds))
        self._budget, self._planned, self._closing = budget, epoch_seconds, closing_seconds
        self._expected = self._taken = 0.1 * sum(epoch_seconds)  # So that one slow epoch does not decide.
        self._last: tuple[float, float] | None = None

    def __call__(self, done: int) -> float:
        budget = self._budget
        if self._last:
            self._expected += self._last[1]
            self._taken += budget.spent - self._last[0]
        needed = sum(self._planned[done:]) * self._taken / self._expected
        left = budget.left - self._closing
        least, most = (left - EARLY * budget.total) / needed, max(0, left) / needed
        share = min(max(1, least), most, self._longest)
        self._last = budget.spent, share * self._planned[done]
        return share
