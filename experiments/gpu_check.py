"""Check and time all that runs on a GPU: kernels, the benchmark, a search, a kill and resume, and epochs."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

import lonas
from experiments.bench import GENOMES, benchmark, macs_of
from experiments.common import lonas_command, measured, parser, write_result
from lonas.data.batches import scoring_batch
from lonas.data.dataset import ImageData
from lonas.data.sources import load_data
from lonas.report.records import candidate_record
from lonas.runs.run import CHECKPOINT, read_checkpoint
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary

TOLERANCES = {torch.float64: 1e-8, torch.float32: 0.03}
KILLED_AFTER = 140


def kernel_errors(genome: str, data: ImageData, device: torch.device) -> dict[str, float]:
    """The largest difference from the CPU's float64 kernel, relative to its largest entry."""
    torch.manual_seed(0)
    network, images, errors = lonas.build_network(genome), scoring_batch(data, 16, 0, 0).images, {}
    for method in ("one-pass", "exact"):
        expected = lonas.ntk_kernel(network.to("cpu", torch.float64), images, method)
        for dtype, tolerance in TOLERANCES.items():
            found = lonas.ntk_kernel(network.to(device, dtype), images, method).cpu()
            errors[f"{method}, {dtype}"] = error = ((found - expected).abs().max() / expected.max()).item()
            if not error < tolerance:
                raise SystemExit(f"The {method} kernel in {dtype} differs from the CPU's by {error:.2g}.")
    return errors


def search_kill_and_resume(folder: Path, device: torch.device) -> dict[str, Any]:
    search = lonas_command("search", "--dataset", "cifar10", "--device", device, "--out")
    usage = measured([*search, str(folder / "whole")])
    killed = folder / "killed"
    with subprocess.Popen([*search, killed]) as process:
        while not (killed / CHECKPOINT).exists() or len(read_checkpoint(killed).state.scored) < KILLED_AFTER:
            if process.poll() is not None:
                raise SystemExit("The search ended before it could be killed.")
            time.sleep(0.1)
        process.kill()
    at_kill, whole = len(read_checkpoint(killed).state.scored), read_checkpoint(folder / "whole")
    print(f"The whole search took {usage.seconds:.1f} s.")
    lonas.resume(killed)
    if read_checkpoint(killed).state != whole.state:
        raise SystemExit("The resumed search differs from the unbroken one.")
    return {
        "wall_seconds": usage.seconds,
        "seconds_after_start_up": whole.seconds,
        "best": candidate_record(whole.standings[0]),
        "same_after_a_kill_at_scoring": at_kill,
    }


def epoch_seconds(genome: str, folder: Path, device: torch.device) -> float:
    """The second epoch: the first one also records the step."""
    lonas.retrain(genome, 2, folder, dataset="cifar10", device=str(device))
    return TrainingSummary.read(folder / SUMMARY_FILE).curve[-1].seconds


def main() -> None:
    arguments = parser(__doc__)
    given = arguments.parse_args()
    if given.device.type != "cuda":
        arguments.error("this needs a CUDA GPU, and PyTorch finds none")
    began = time.perf_counter()
    figures: dict[str, Any] = {"kernel_errors": kernel_errors(GENOMES[0], load_data("cifar10"), given.device)}
    write_result("bench-cuda", given.device, benchmark(given.device))
    with tempfile.TemporaryDirectory() as folder:
        figures["search"] = search_kill_and_resume(Path(folder), given.device)
        figures["epoch_seconds_by_macs"] = {
            macs_of(genome): epoch_seconds(genome, Path(folder), given.device)
            for genome in (GENOMES[0], GENOMES[-1])
        }
    print(figures)
    write_result("gpu-check", given.device, figures | {"seconds": time.perf_counter() - began})


if __name__ == "__main__":
    main()
