"""Whether the search of a donor's parts beats chance and MACs. Start it once for each core, and again to carry on."""

from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import torch

from experiments.common import WORK, parser
from experiments.rows import Row, Rows
from experiments.trials import CPU
from lonas.data.dataset import ImageData
from lonas.deploy.exporting import write_export
from lonas.evolution.spaces import sample_distinct
from lonas.hardware import keep_freed_memory
from lonas.loading import data_of, network_spec, with_other_views
from lonas.seeds import derive_seed
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.base import Space
from lonas.training.train import job_for, train_and_save

ROWS, RANDOM_GENOMES, TRAINED_IMAGES = "carved-runs", 24, 6_000
SETS = "flowers-60", "clothing-50"
BUDGET: dict[str, Any] = {"space": "pretrained", "image_size": 96, "target": "cortex-m4"}
BUDGET |= {"max_flash": "150KiB", "max_ram": "88KiB"}


@cache
def prepared(photos: Path) -> tuple[Settings, ImageData, Space]:
    data = with_other_views(data_of(settings := Settings(dataset=str(photos), **BUDGET)), zooms=True)
    return settings, data, settings.space_for(network_spec(data, settings))


def trained(photos: Path, genome: str) -> Row:
    settings, data, space = prepared(photos)
    job = job_for(genome, data, settings, TrainingSettings(epochs=TRAINED_IMAGES // len(data.train)))
    (folder := WORK / "carved" / f"{photos.name}-{derive_seed(genome):x}").mkdir(parents=True, exist_ok=True)
    train_and_save(job, data, settings, folder, CPU, False, [])
    record = write_export(folder, folder / "model.tflite", data, True, False)
    figures = {"float": record.test_accuracy, "int8": record.exported_accuracy}
    return {"genome": genome, **figures, "macs": space.cost(genome)["macs"]}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    photos, rows = arguments.parse_args().photos, Rows(ROWS, CPU)
    torch.set_num_threads(1)
    keep_freed_memory()
    for name in SETS:
        space = prepared(photos / name)[2]
        for number, genome in enumerate(sample_distinct(space, RANDOM_GENOMES, Random(0))):
            rows.fill(
                {"data": name, "arm": "random", "seed": number}, partial(trained, photos / name, genome)
            )


if __name__ == "__main__":
    main()
