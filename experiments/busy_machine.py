"""Seconds to search and to train, on an idle machine and beside two busy processes."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import torch

from experiments.common import parser, write_result

# It uses only public names, so that another version can run it too.
WORK = """
import json, pathlib, sys
sys.path.insert(0, sys.argv[1])
import lonas
from lonas.hardware import keep_freed_memory
keep_freed_memory()
out = pathlib.Path(sys.argv[2])
limits = dict(max_macs="30M", min_product=32, population=8, generations=0, finalists=0)
lonas.search("cifar10", out / "search", **limits)
lonas.retrain("lean:conv32_res32_conv64-pool_res64", 6, out / "train", recipe="fast", image_size=24)
print(json.dumps({
    "search": json.loads((out / "search/checkpoint.json").read_text())["seconds"],
    "train": sum(each["seconds"] for each in json.loads((out / "train/training.json").read_text())["curve"]),
}))
"""


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def seconds_of(code: Path, variables: dict[str, str]) -> dict[str, float]:
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", WORK, str(code), folder]
        return json.loads(subprocess.check_output(command, env=inherited | variables))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--against", type=Path, required=True, help="a checkout whose threads always spin")
    arguments.add_argument("--rounds", type=int, default=5)
    arguments.add_argument("--idle", action="store_true", help="only the idle default, against that checkout")
    given, here = arguments.parse_args(), Path(__file__).parents[1]
    arms = {
        "default": (here, {}),
        "always spinning": (given.against, {}),
        "one thread": (here, {"OMP_NUM_THREADS": "1"}),
        "never spinning": (here, {"OMP_WAIT_POLICY": "passive"}),
    }
    arms, runs = dict(list(arms.items())[: 2 if given.idle else None]), defaultdict(list)
    for _ in range(given.rounds):
        for state, count in (("idle", 0), ("busy", 2))[: 1 if given.idle else None]:
            with busy_processes(count):
                for arm, (code, variables) in arms.items():
                    for work, seconds in seconds_of(code, variables).items():
                        runs[f"{work}, {state}, {arm}"].append(seconds)
                        print(work, state, arm, f"{seconds:.2f}", flush=True)
    figures = {name: {"median": median(each), "runs": each} for name, each in sorted(runs.items())}
    write_result("idle-machine" if given.idle else "busy-machine", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
