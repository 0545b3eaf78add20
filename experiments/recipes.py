"""`fast` against `quick`, on the test images. Start it once for each core; run it again to carry on."""

from functools import partial
from pathlib import Path

import torch

from experiments.common import parser
from experiments.rows import Rows
from experiments.trials import CPU, Trial, data_named
from lonas.hardware import keep_freed_memory

SEEDS = (0, 1)
EPOCHS = {"quick": 24, "fast": 12}
NETWORKS = ("plain", "depthwise", "reg")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--recipes", nargs="+", default=list(EPOCHS))
    given = arguments.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    rows = Rows("recipes", CPU)
    for name in ("flowers", "cifar10"):
        data = data_named(name, given.flowers)
        for seed in SEEDS:
            for network in NETWORKS:
                for recipe in given.recipes:
                    trial = Trial(network, name, recipe, EPOCHS[recipe], seed)
                    rows.fill(trial.key(data), partial(trial.measure, data))


if __name__ == "__main__":
    main()
