"""Train the default CIFAR-10 search's recorded winner as `make retrain` does. Run it again to carry on."""

import argparse
import json
import time

import lonas
from experiments.common import RESULTS, WORK, parser, write_result
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--epochs", type=int)
    arguments.add_argument("--compile", action=argparse.BooleanOptionalAction)
    given = arguments.parse_args()
    winner = json.loads((RESULTS / "full-retrain-cpu.json").read_text())
    folder, began = WORK / "full-retrain", time.perf_counter()
    lonas.retrain(
        winner["genome"],
        given.epochs,
        folder,
        compile=given.compile,
        dataset="cifar10",
        device=str(given.device),
    )
    summary = TrainingSummary.read(folder / SUMMARY_FILE)
    figures = {name: winner[name] for name in ("genome", "params", "macs")} | {
        "recipe": summary.recipe,
        "epochs": len(summary.curve),
        "test_accuracy": summary.test.accuracy,
        "test_interval": summary.test.interval,
        "seconds_in_this_call": time.perf_counter() - began,
        "epoch_seconds": [epoch.seconds for epoch in summary.curve],
        "training_accuracies": [epoch.accuracy for epoch in summary.curve],
    }
    print(figures)
    write_result(f"full-retrain-{given.device.type}", given.device, figures)


if __name__ == "__main__":
    main()
