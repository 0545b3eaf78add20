"""How `ntk-ridge` orders the trained table's networks, and what it costs. Start it once for each core."""

from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from scipy.stats import kendalltau

import lonas
from experiments.common import parser, seconds_for, write_result
from experiments.rows import Row, Rows, read_lines
from experiments.table_rows import Trained, read_table
from experiments.trials import CPU, data_named
from lonas.data.batches import Batch, predicting_batch
from lonas.fitness.kinds.ridge import FEWEST_PER_CLASS, IMAGES
from lonas.hardware import keep_freed_memory
from lonas.signals import K_N, RIDGE
from lonas.spaces.build import network_of
from lonas.training.step import GradientStep

ROWS, FEWEST_RIVALS = "ridge-scores", 10


@cache
def batch_of(data: str, flowers: Path) -> Batch:
    return predicting_batch(data_named(data, flowers), IMAGES, 0, 0, FEWEST_PER_CLASS)


def measure(trained: Trained, flowers: Path, is_timed: bool) -> Row:
    (images, labels), spec = batch_of(trained.row["data"], flowers), trained.space.spec
    network, row = network_of(trained.genome, spec).to(memory_format=torch.channels_last), {}
    seconds = seconds_for(lambda: row.update(lonas.score_network(network, images, RIDGE, labels=labels)), CPU)
    if is_timed:
        step, targets = GradientStep(network, 0, CPU), torch.eye(spec.num_classes)[labels]
        batch = images.contiguous(memory_format=torch.channels_last), targets
        row["training_steps"] = seconds / min(seconds_for(partial(step, *batch), CPU) for _ in range(2))
    return row


def contests() -> dict[str, list[Trained]]:
    found: dict[str, dict[str, Trained]] = defaultdict(dict)
    for each in read_table():
        found[f"{each.contest}, {each.space.name}"].setdefault(each.genome, each)
    return {name: list(each.values()) for name, each in found.items() if len(each) >= FEWEST_RIVALS}


def summary() -> dict[str, Any]:
    rows = {(row["genome"], row["data"]): row for row in read_lines(ROWS)}
    figures: dict[str, Any] = {}
    for name, members in contests().items():
        merits = {
            RIDGE: [rows[each.genome, each.row["data"]][RIDGE] for each in members],
            "macs": [each.row["macs"] for each in members],
            K_N: [-each.row["signals"][K_N] for each in members],
        }
        accuracies = [each.accuracy for each in members]
        figures[name] = {"networks": len(members)} | {
            key: kendalltau(each, accuracies)[0] for key, each in merits.items()
        }
    return figures | {
        "training_steps": sorted(row["training_steps"] for row in rows.values() if "training_steps" in row)
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    flowers, rows = arguments.parse_args().flowers, Rows(ROWS, CPU)
    torch.set_num_threads(1)
    keep_freed_memory()
    keys = []
    for at, trained in enumerate(each for members in contests().values() for each in members):
        keys.append({"genome": trained.genome, "data": trained.row["data"]})
        rows.fill(keys[-1], partial(measure, trained, flowers, at % 10 == 9))
    if all(map(rows.find, keys)):
        write_result("ridge-tau", CPU, summary())


if __name__ == "__main__":
    main()
