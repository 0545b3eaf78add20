"""What a TFLite file needs of a microcontroller, as TFLite Micro itself finds."""

import re
from contextlib import suppress
from importlib.util import find_spec

from lonas.deploy.quiet import captured_stderr
from lonas.errors import LonasError

ALIGNMENT = 16
AMPLE_BYTES = 2**28


def arena_bytes(content: bytes) -> int | None:
    """The tensor arena in which it runs, or None on a platform that tflite-micro is not built for."""
    if not find_spec("tflite_micro"):
        return None
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    with captured_stderr() as log:
        with suppress(RuntimeError):
            Interpreter.from_bytes(content, arena_size=AMPLE_BYTES).print_allocations()
        log.seek(0)
        if not (total := re.search(r"allocation total (\d+)", said := log.read().decode())):
            raise LonasError(f"TFLite Micro cannot run this network: {said.strip()[:300]}")
        used = int(total[1])
        # Planning the arena takes room of its own, which a tiny network's tensors do not cover.
        size = used + ALIGNMENT + -used % ALIGNMENT
        while size < AMPLE_BYTES:
            with suppress(RuntimeError):
                Interpreter.from_bytes(content, arena_size=size).invoke()
                break
            size += ALIGNMENT * max(16, size // 2048)
    return size
