"""Search CIFAR-10 through the command line, then retrain the winner. Run it again to carry on."""

import shlex
from typing import Any

import torch

import lonas
from experiments.common import WORK, lonas_command, measured, parser, remembered, write_result
from lonas.report.records import candidate_record
from lonas.runs.run import read_checkpoint
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.runtime.hardware import keep_freed_memory

SEARCHES = {"default": "", "30m": "--max-macs 30M --min-product 32"}


def timed_search(name: str, device: str) -> dict[str, Any]:
    folder = WORK / f"cifar10-{name}-{device}"
    flags = ["--dataset", "cifar10", "--seed", "0", *shlex.split(SEARCHES[name]), "--device", device]

    def search() -> dict[str, Any]:
        usage = measured(lonas_command("search", *flags, "--out", folder))
        checkpoint = read_checkpoint(folder)
        return {
            "threads": torch.get_num_threads(),
            "command": shlex.join(["lonas", "search", *flags]),
            "wall_seconds": usage.seconds,
            "seconds_after_start_up": checkpoint.seconds,
            "peak_memory_mb": usage.peak_mb,
            "scorings": len(checkpoint.state.history),
            "mean_macs": sum(each.macs for each in checkpoint.state.history) / len(checkpoint.state.history),
            "best": candidate_record(checkpoint.standings[0]),
        }

    return remembered(folder.name, search)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("search", choices=SEARCHES)
    arguments.add_argument("--epochs", type=int, default=0, help="0 stops after the search")
    arguments.add_argument("--recipe", default="quick")
    arguments.add_argument("--image-size", type=int, default=32, help="for the retrain only")
    given = arguments.parse_args()
    name = f"cifar10-{given.search}-{given.device.type}"
    figures = {"search": timed_search(given.search, given.device.type)}
    if given.epochs:
        keep_freed_memory()
        result = lonas.retrain(
            WORK / name,
            given.epochs,
            recipe=given.recipe,
            image_size=given.image_size,
            device=str(given.device),
        )
        curve = TrainingSummary.read(WORK / name / SUMMARY_FILE).curve
        figures["retrain"] = {
            "recipe": given.recipe,
            "epochs": given.epochs,
            "image_size": given.image_size,
            "seconds_in_epochs": sum(epoch.seconds for epoch in curve),
            "test_accuracy": result.test_accuracy,
        }
    write_result(name, given.device, figures)


if __name__ == "__main__":
    main()
