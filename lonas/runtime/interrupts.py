"""Ctrl-C and SIGTERM, put off until a piece of work is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A stop signal that arrives in here reaches its handler at the end.

    Masking would not do: the signal would go to another thread, and Python would still run the handler.
    """
    # Python runs handlers on the main thread only, and cannot put back one that it did not install.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in STOP_SIGNALS if is_main and callable(signal.getsignal(number))]
    received: list[int] = []
    handlers = {each: signal.signal(each, lambda number, frame: received.append(number)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
