"""The `lonas` command's entry. It imports nothing slow before it can answer Ctrl-C."""

import os
import signal


def _stop(number: int, frame: object) -> None:
    # Nothing is being written until a command has put its own handlers in place.
    os.write(2, b"Stopped.\n")
    os._exit(128 + number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # Huge pages spare a large network most of its page faults. PyTorch reads this only once.
    if os.access("/sys/kernel/mm/transparent_hugepage", os.F_OK):
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    from lonas.cli.main import main as run

    run()


if __name__ == "__main__":
    main()
