"""What other ways of shrinking cost, with and without training on their aliasing.

Run it again to carry on, or twice at once to use two cores.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from experiments.common import parser, write_result
from experiments.drawn_sets import DRAWN, drawn_folder
from experiments.rows import Row, Rows, read_lines
from experiments.summaries import mean_and_error
from experiments.trials import CPU
from lonas.data.reading import Reading
from lonas.data.splits import train_and_validation
from lonas.loading import quietly_read, with_other_resolutions
from lonas.runtime.hardware import keep_freed_memory
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.training.task import Task
from lonas.training.train import train_and_save

ROWS, GENOME = "suiting-runs", "lean:conv16-pool_conv32_conv48-pool_res48_conv64-pool"
# The image's side, the recipe and its epochs.
SETUPS = {
    "textures": (48, "fast", 12),
    "flowers": (48, "photos", 20),
    "clothing-50": (48, "photos", 60),
}
# lonas's own training, and one change to it.
ARMS = "default", "averaged only"


def measure(folder: Path, name: str, arm: str, seed: int, tuning: bool) -> Row:
    side, recipe, epochs = SETUPS[name]
    settings = Settings(dataset=str(folder), image_size=(side, side), seed=seed)
    data = with_other_resolutions(quietly_read(settings, Reading()), zooms=recipe == "photos")
    if tuning:
        train, validation = train_and_validation(data, 0.25)
        data = replace(data, train=train, test=validation)
    if arm == "averaged only":
        data = replace(data, train=replace(data.train, rough=None))
    with tempfile.TemporaryDirectory() as work:
        task = Task(data, settings, TrainingSettings(recipe=recipe, epochs=epochs, compile=False), Path(work))
        summary = train_and_save(task, task.job(GENOME))
    return {
        "flips": data.flips,
        "images": summary.test.images,
        "averaging": summary.test.accuracy,
    } | summary.roughly_shrunk


def summary() -> dict[str, Any]:
    arms = defaultdict(list)
    for row in read_lines(ROWS):
        arms[f"{row['data']}, {row['arm']}"].append(row)
    return {
        arm: {"flips": rows[0]["flips"], "images": rows[0]["images"]}
        | {
            way: mean_and_error([row[way] for row in rows])
            for way in ("averaging", "nearest", "bilinear")
            if way in rows[0]
        }
        for arm, rows in sorted(arms.items())
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--clothing", type=Path, required=True, help="50 clothing photos of each class")
    arguments.add_argument("--data", nargs="*", choices=SETUPS, default=SETUPS)
    arguments.add_argument("--arms", nargs="*", choices=ARMS, default=ARMS)
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--tuning", action="store_true", help="print figures on validation images")
    given = arguments.parse_args()
    keep_freed_memory()
    rows, photos = Rows(ROWS, CPU), {"flowers": given.flowers, "clothing-50": given.clothing}
    for seed in range(given.seeds):
        for arm, name in ((arm, name) for arm in given.arms for name in given.data):
            folder = drawn_folder(name) if name in DRAWN else photos[name].absolute()
            key, run = (
                {"data": name, "arm": arm, "seed": seed},
                partial(measure, folder, name, arm, seed, given.tuning),
            )
            print(key | run(), flush=True) if given.tuning else rows.fill(key, run)
    if not given.tuning:
        write_result("suiting", CPU, summary())


if __name__ == "__main__":
    main()
