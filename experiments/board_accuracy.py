"""On the flowers: what the leaner file costs, and what a limit on latency gains over one on MACs.

Start it once for each core, and again to carry on.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

import lonas
from experiments.common import parser, write_result
from experiments.rows import Row, Rows, read_lines
from experiments.summaries import mean_and_error
from experiments.trials import CPU
from lonas.deploy.exporting import write_export
from lonas.hardware import keep_freed_memory
from lonas.loading import data_of, with_other_views
from lonas.report.records import board_record
from lonas.report.subject import read_subject
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.registry import space_of
from lonas.training.train import job_for, train_and_save

ROWS, EPOCHS = "board-accuracy-runs", 30
# Those of `fit` in results/fit-runs.jsonl, and its best hand design, at a side that trains sooner.
WINNERS = (
    "lean:conv32-stride-swish_sep32-pool_conv32-pool_sep80-pool_basic80",
    "lean:conv32-k5-stride-swish_sep52-pool_sep32-k5-pool_conv76-pool_basic76",
    "lean:conv20-k5-stride-swish_sep20-k5-pool_conv40-pool_conv68-pool_reg68_basic68",
    "lean:conv28-stride-pool_res28_res28_conv60-pool_res60_res60_conv88-k1",
)
SIZE, MACS = (44, 64), "2.5M"
BOARD = {"target": "cortex-m4", "max_flash": "150KiB", "max_ram": "88KiB"}


def trained(genome: str, flowers: Path, seed: int, is_lean: bool = True) -> Row:
    settings = Settings(dataset=str(flowers), image_size=SIZE, seed=seed, space="lean")
    data = with_other_views(data_of(settings), zooms=True)
    job = job_for(genome, data, settings, TrainingSettings(epochs=EPOCHS))
    if not is_lean:
        job.network = replace(job.network, like_tflite=False, centred=True)
    with tempfile.TemporaryDirectory() as name:
        summary = train_and_save(job, data, settings, folder := Path(name), CPU, False, [])
        record = write_export(folder, folder / "model.tflite", data, True, False)
    assert summary.calibration
    figures = {"float": record.test_accuracy, "int8": record.exported_accuracy, "images": record.test_images}
    return figures | {"instructions": record.instructions} | summary.calibration.model_dump()


def searched(flowers: Path, seed: int, **limit: Any) -> tuple[str, float]:
    """The winner, and its milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        lonas.search(flowers, folder, image_size=SIZE, seed=seed, epochs=EPOCHS, **BOARD | limit)
        winner = read_subject(folder).winner
    assert winner
    board = board_record(winner[0], space_of(*winner))
    return winner[0], board["instructions"] / board["megahertz"] / 1000


def by_each_limit(flowers: Path, seed: int) -> Row:
    """The limit on latency is what the winner under the limit on MACs takes."""
    by_macs, milliseconds = searched(flowers, seed, max_macs=MACS)
    winners = {"by MACs": by_macs, "by latency": searched(flowers, seed, max_latency=milliseconds)[0]}
    return {arm: {"genome": genome} | trained(genome, flowers, seed) for arm, genome in winners.items()}


def summary() -> dict[str, Any]:
    arms: dict[str, list[Row]] = {}
    for row in read_lines(ROWS):
        for arm in {"by MACs", "by latency"} & row.keys() or [row["part"]]:
            arms.setdefault(arm, []).append(row.get(arm, row))
    names = "float", "int8", "instructions", "error_before", "error"
    return {
        arm: {name: mean_and_error([row[name] for row in rows]) for name in names}
        for arm, rows in sorted(arms.items())
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--seeds", type=int, default=4)
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    flowers = given.flowers.absolute()
    torch.set_num_threads(1)
    keep_freed_memory()
    for seed, genome in enumerate(WINNERS):
        for part, is_lean in (("lean file", True), ("subtraction and mean", False)):
            rows.fill({"part": part, "seed": seed}, partial(trained, genome, flowers, seed, is_lean))
    for seed in range(given.seeds):
        rows.fill({"part": "limits", "seed": seed}, partial(by_each_limit, flowers, seed))
    write_result("board-accuracy", CPU, summary())


if __name__ == "__main__":
    main()
