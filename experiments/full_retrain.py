"""Train the default CIFAR-10 search's recorded winner with the strong recipe. Run it again to carry on."""

import json
import time

import lonas
from experiments.common import RESULTS, WORK, parser, write_result
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--epochs", type=int, required=True)
    arguments.add_argument("--no-compile", dest="compile", action="store_false")
    given = arguments.parse_args()
    winner = json.loads((RESULTS / "full-retrain-cpu.json").read_text())
    folder, began = WORK / "full-retrain", time.perf_counter()
    result = lonas.retrain(
        winner["genome"],
        given.epochs,
        folder,
        recipe="strong",
        compile=given.compile,
        dataset="cifar10",
        device=str(given.device),
    )
    curve = TrainingSummary.read(folder / SUMMARY_FILE).curve
    figures = {name: winner[name] for name in ("genome", "params", "macs")} | {
        "epochs": given.epochs,
        "test_accuracy": result.test_accuracy,
        "seconds_in_this_call": time.perf_counter() - began,
        "seconds_in_epochs": sum(epoch.seconds for epoch in curve),
        "first_epoch_seconds": curve[0].seconds,
        "last_epoch_seconds": curve[-1].seconds,
    }
    print(figures)
    write_result(f"full-retrain-strong-{given.device.type}", given.device, figures)


if __name__ == "__main__":
    main()
