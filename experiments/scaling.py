"""How scoring's time and memory grow with the batch, the network, and the length of a search."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import psutil
import torch

import lonas
from experiments.common import WORK, parser, remembered, seconds_for, write_result
from lonas.hardware import keep_freed_memory
from lonas.runs.run import Checkpoint

SMALL = "8-8-2-1_8-8-1-1_8-8-1-1+8-8-2-1_8-8-1-1_8-8-1-1"
LARGE = SMALL.replace("8-8", "28-8")
CASES = [(SMALL, 32), (SMALL, 100), (SMALL, 320), (LARGE, 32)]
ROUNDS_FOR_1600_SCORINGS = 650


def one_kernel(genome: str, batch: int) -> dict[str, Any]:
    """Runs in a fresh process, whose peak memory is then this case's."""
    keep_freed_memory()
    network = lonas.build_network(genome).to(memory_format=torch.channels_last)
    images = torch.randn(batch, 3, 32, 32)
    lonas.ntk_kernel(network, images[:2])
    before = psutil.Process().memory_info().rss
    seconds = [seconds_for(partial(lonas.ntk_kernel, network, images), images.device) for _ in range(7)]
    return {
        "params": sum(each.numel() for each in network.parameters()),
        "batch": batch,
        "seconds": median(seconds),
        "added_peak_mb": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e6,
    }


def long_search() -> dict[str, Any]:
    keep_freed_memory()
    writes, memory, write = [], {}, Checkpoint.write

    def timed_write(checkpoint: Checkpoint, path: Path) -> None:
        began = time.perf_counter()
        write(checkpoint, path)
        writes.append(time.perf_counter() - began)
        if (scorings := len(checkpoint.state.scored)) % 200 == 0:
            memory[scorings] = psutil.Process().memory_info().rss / 1e6

    WORK.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=WORK) as folder,
        mock.patch.object(Checkpoint, "write", timed_write),
    ):
        began = time.perf_counter()
        result = lonas.search(
            "digits", folder, generations=ROUNDS_FOR_1600_SCORINGS, max_params="500k", device="cpu"
        )
        seconds = time.perf_counter() - began
    return {
        "scorings": len(result.history),
        "seconds": seconds,
        "share_in_checkpoints": sum(writes) / seconds,
        "resident_mb_by_scorings": memory,
    }


def main() -> None:
    parser(__doc__).parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        kernels = [pool.submit(one_kernel, *case).result() for case in CASES]
    figures = {"one_pass": kernels, "long_search_on_digits": remembered("long-search", long_search)}
    write_result("scaling", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
