"""`fast` against `quick`.

`accuracy` trains and tests: start it once for each core, and again to carry on.
`timing` needs an idle machine.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from experiments.common import parser, write_result
from experiments.rows import Rows
from experiments.trials import CPU, Trial, data_named
from lonas.data.dataset import ImageData
from lonas.hardware import keep_freed_memory

SEEDS = (0, 1)
NETWORKS = ("plain", "depthwise", "reg")
PAIRS = [
    (Trial(network, data, "quick", 24), Trial(network, data, "fast", 12))
    for data in ("flowers", "cifar10")
    for network in NETWORKS
]
WINNER = Trial("reg-30m", "cifar10", "quick", 30), Trial("reg-30m", "cifar10", "fast", 11)
TIMED_IMAGES = {"reg-30m": 256}


def train(trials: list[Trial], flowers: Path, rows: Rows) -> None:
    for trial in trials:
        data = data_named(trial.data, flowers)
        rows.fill(trial.key(data), partial(trial.measure, data))


def side_by_side(pair: tuple[Trial, Trial], data: ImageData) -> dict[str, float]:
    """Run both whole schedules on a few batches an epoch, taking turns, and scale up to all the images."""
    trainers, shares = [], []
    for trial in pair:
        batch = trial.job(data).recipe.batch_size
        steps = TIMED_IMAGES.get(trial.network, 384) // batch
        few = replace(data, train=data.train.subset(torch.arange(steps * batch)))
        trainers.append(trial.trainer(data, few))
        shares.append(steps / (len(data.train) // batch))
    # The heap grows on its first use, which a whole training would hardly notice.
    replace(pair[0], epochs=1).trainer(data, few).run_epoch()
    turns = [
        ((epoch + 0.5) / trial.epochs, side)
        for side, trial in enumerate(pair)
        for epoch in range(trial.epochs)
    ]
    for _, side in sorted(turns):
        trainers[side].run_epoch()
    quick, fast = (
        sum(epoch.seconds for epoch in each.curve) / share
        for each, share in zip(trainers, shares, strict=True)
    )
    return {"quick_seconds": quick, "fast_seconds": fast, "ratio": fast / quick}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=("accuracy", "timing"))
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--networks", nargs="+", default=NETWORKS, choices=(*NETWORKS, "reg-30m"))
    arguments.add_argument("--recipes", nargs="+", default=("quick", "fast"))
    arguments.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    arguments.add_argument("--epochs", type=int, help="in place of each trial's own")
    given = arguments.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    pairs = [pair for pair in (*PAIRS, WINNER) if pair[0].network in given.networks]
    if given.part == "timing":
        figures = {
            f"{a.network}, {a.data}": side_by_side((a, b), data_named(a.data, given.flowers))
            for a, b in pairs
        }
        write_result("recipe-times", CPU, figures)
        return
    trials = [
        replace(trial, seed=seed, epochs=given.epochs or trial.epochs)
        for seed in given.seeds
        for pair in pairs
        for trial in pair
        if trial.recipe in given.recipes
    ]
    train(trials, given.flowers, Rows("recipes", CPU))


if __name__ == "__main__":
    main()
