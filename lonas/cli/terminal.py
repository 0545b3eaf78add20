"""Progress and notices on standard error, and a clean end on errors and signals."""

import json
import logging
import re
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import FrameType
from typing import Any

import typer
from rich import progress as bars
from rich.console import Console

from lonas.errors import LonasError, visible
from lonas.runtime.progress import Progress, listening

LOG_EVERY_SECONDS = 15


class _Output(Console):
    """File and class names are printed as text: no markup, emoji codes or control characters."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr)

    def print(self, *objects: Any, **options: Any) -> None:
        super().print(
            *(visible(each, "\n") if isinstance(each, str) else each for each in objects), **options
        )


out, err = _Output(), _Output(stderr=True)
for library in ("PIL", "tifffile"):  # They log what lonas reports itself, with the file's name.
    logging.getLogger(library).addHandler(logging.NullHandler())


# Those of the command that is running.
command_flags: set[str] = set()


def _for_this_command(message: str) -> str:
    """The library's messages serve every command, so advice that names a flag of another is left out."""

    def applies(sentence: str) -> bool:
        flags = set(re.findall(r"(?<!\S)--[a-z][a-z0-9-]*", sentence))
        return not command_flags or flags <= command_flags or "`lonas " in sentence

    first, *later = re.split(r"(?<=\.)(?=\s+[A-Z-])", message)
    return "".join([first, *filter(applies, later)])


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, allow_nan=False))


class _Display(logging.Handler):
    """A bar on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._bar = bars.Progress(
            bars.BarColumn(20),
            bars.TextColumn("{task.description}", markup=False),
            console=err,
            transient=True,
        )
        self._row = self._bar.add_task("", visible=False)
        self._first: Progress | None = None
        self._last: Progress | None = None
        self._began = self._logged = time.monotonic()
        self.resume_command: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if run := getattr(record, "run", None):
            again = ["--fitness", name] if (name := getattr(record, "fitness", None)) else []
            self.resume_command = shlex.join(["lonas", "resume", str(run), *again])
        message = visible(_for_this_command(record.getMessage()))
        err.print(("Warning: " if record.levelno >= logging.WARNING else "") + message)

    def update(self, progress: Progress) -> None:
        if progress == self._last:
            return
        now, self._last = time.monotonic(), progress
        if self._first is None or self._first.task != progress.task or progress.done < self._first.done:
            self._first, self._began = progress, now
        text = f"{progress.task} {progress.done}/{progress.total}"
        if (done := progress.share_done - self._first.share_done) > 0:
            left = (now - self._began) / done * (1 - progress.share_done)
            text += f", {timedelta(seconds=round(left))} left"
        text += f": {progress.note}" if progress.note else ""
        if progress.lasting:
            self._logged = now
            self._bar.update(self._row, visible=False)
            err.print(text)
        elif err.is_terminal:
            self._bar.start()
            visible = progress.done < progress.total
            self._bar.update(
                self._row, description=text, completed=progress.done, total=progress.total, visible=visible
            )
        elif now - self._logged >= LOG_EVERY_SECONDS or (
            progress.done == progress.total and progress.note and done
        ):
            self._logged = now
            err.print(text)

    def close(self) -> None:
        if err.is_terminal:
            self._bar.stop()
        super().close()


class _Stop(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def _stoppable() -> Iterator[None]:
    """Raise `_Stop` on a signal, even where a library such as pydantic turns it into an error of its own."""
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        # `make` and `timeout` pass on a signal that the process has had already.
        for each in handlers:
            signal.signal(each, signal.SIG_IGN)
        received.append(number)
        raise _Stop(number)

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in handlers:
        signal.signal(number, stop)
    try:
        yield
    except Exception:
        if received:
            raise _Stop(received[0]) from None
        raise
    for number, handler in handlers.items():
        signal.signal(number, handler)


@contextmanager
def running(resumable: bool = False) -> Iterator[None]:
    """Run a command's work. `resumable` says that the same command line carries on after a stop."""
    display = _Display()
    logger = logging.getLogger("lonas")
    logger.setLevel(logging.INFO)
    logger.addHandler(display)
    try:
        try:
            with _stoppable(), listening(display.update):
                yield
        finally:
            logger.removeHandler(display)
            display.close()
    except _Stop as stop:
        command = display.resume_command or (shlex.join(["lonas", *sys.argv[1:]]) if resumable else None)
        err.print(f"Stopped. Carry on with: {command}" if command else "Stopped.")
        raise typer.Exit(128 + stop.number) from None
    except BrokenPipeError:
        raise
    except (LonasError, OSError) as error:
        err.print(f"Error: {_for_this_command(str(error))}")
        raise typer.Exit(2) from None


@contextmanager
def computing(resumable: bool = False) -> Iterator[None]:
    """`running`, for a command that runs networks."""
    with running(resumable):
        from lonas.runtime.hardware import is_out_of_memory, keep_freed_memory

        keep_freed_memory()
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise LonasError(
                    "Out of memory. Try a smaller --image-size. Or a smaller --batch-size."
                ) from None
            raise
