"""`auto` against `standard`, in the same time. Start it once for each core, and again to carry on."""

import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lonas
from experiments.common import parser, write_result
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU
from lonas.data.sources import load_data
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.runtime.hardware import keep_freed_memory

ROWS = "auto-recipe-runs"
FEW_IMAGES = 4_000
CONTESTS: dict[str, dict[str, Any]] = {
    "cifar10": {"source": "lean:conv16-pool_conv32_conv48-pool_res48_conv64-pool", "time": 120},
    "cifar10, few images": {"source": "lean:conv16-pool_conv32_conv48-pool_res48_conv64-pool", "time": 180},
    "cifar10, tiny network": {"source": "lean:conv16-stride-pool_conv32-pool_res32", "time": 360},
    "flowers": {
        "source": "lean:conv16-pool_conv32_conv48-pool_res48_conv64-pool",
        "time": 120,
        "image_size": 48,
    },
}


def write_few(path: Path) -> None:
    """So that `auto` has time for the epochs at which it takes `long`."""
    data, arrays, first = load_data("cifar10"), dict[str, Any](), torch.arange(FEW_IMAGES)
    for name, split in (("train", data.train), ("test", data.test)):
        arrays |= {f"x_{name}": split.images(first).numpy(), f"y_{name}": split.labels[first].numpy()}
    np.savez(path, **arrays)


def measure(contest: str, recipe: str, seed: int, flowers: Path) -> Row:
    dataset: Path | str = flowers if contest == "flowers" else "cifar10"
    with tempfile.TemporaryDirectory() as folder:
        if contest.endswith("few images"):
            write_few(dataset := Path(folder, "few.npz"))
        result = lonas.retrain(out=folder, dataset=dataset, recipe=recipe, seed=seed, **CONTESTS[contest])
        summary = TrainingSummary.read(Path(folder, SUMMARY_FILE))
    seconds = round(sum(epoch.seconds for epoch in summary.curve))
    return {
        "took": summary.recipe,
        "epochs": result.epochs,
        "seconds": seconds,
        "accuracy": result.test_accuracy,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--seeds", type=int, default=1)
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    torch.set_num_threads(1)
    keep_freed_memory()
    for seed in range(given.seeds):
        for contest in CONTESTS:
            for recipe in ("auto", "standard"):
                key = {"contest": contest, "recipe": recipe, "seed": seed}
                rows.fill(key, partial(measure, contest, recipe, seed, given.flowers))
    accuracies = defaultdict(list)
    for row in read_lines(ROWS):
        accuracies[f"{row['contest']}, {row['recipe']}"].append(row["accuracy"])
    write_result("auto-recipe", CPU, accuracies)


if __name__ == "__main__":
    main()
