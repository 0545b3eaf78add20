"""The default choice of augmentations against fixed ones, on one network. Start it once for each core."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import lonas
from experiments.common import parser
from experiments.drawn_sets import DRAWN, drawn_folder
from experiments.fits import BOARD, THIS_CODE, fitted, output_of
from experiments.rows import Row, Rows
from experiments.trials import CPU
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.runtime.hardware import keep_freed_memory

PRUNED = (
    "pretrained:0.conv16-stride_1.conv32-stride_2.conv32-k1_3.conv64-stride_4.conv48-k1_"
    "5.inv64-e96-d5-k5-stride_6.inv64-e96_7.inv64-e96"
)
LEAN = "lean:conv16_conv32-pool_res32_conv64-pool"
PHOTOGRAPHED = "road_signs", "graded_by_size", "indicator_lights"
TASKS = *PHOTOGRAPHED, "digits", "levels", "positions", "chipped_tiles", "shades"
# Values of --augment, and the earlier release with its defaults.
ARMS = "auto", "none", "flip", "zoom", "0.3"


def retrained(code: Path, images: Path, arm: str, seed: int) -> Row:
    genome, size = (LEAN, 8) if images.name == "digits" else (PRUNED, 64)
    epochs = 10 if images.name == "digits" else 30 if images.name in PHOTOGRAPHED else 15
    with tempfile.TemporaryDirectory() as folder:
        if arm == "0.3":
            data = "--image-size", size, "--dataset", images
            try:
                output_of(code, "retrain", genome, *data, "--epochs", epochs, "--seed", seed, "--out", folder)
            except SystemExit:  # It diverges on some of the drawn sets.
                return {"test_accuracy": None}
        else:
            lonas.retrain(genome, epochs, folder, dataset=images, image_size=size, seed=seed, augment=arm)
        summary = TrainingSummary.read(Path(folder, SUMMARY_FILE))
    return {
        "test_accuracy": summary.test.accuracy,
        "test_images": summary.test.images,
        "augmentations": summary.augmentations,
    }


def whole_fit(code: Path, images: Path, arm: str, seed: int) -> Row:
    figures = fitted(code, images, arm, "60s", seed, *BOARD)
    return {
        name: figures.get(name) for name in ("exported_accuracy", "test_images", "augmentations", "epochs")
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--tasks", type=Path, required=True, help=f"a folder with {', '.join(PHOTOGRAPHED)}"
    )
    arguments.add_argument("--against", type=Path, required=True, help="a checkout of release 0.3")
    arguments.add_argument("--data", nargs="*", choices=TASKS, default=TASKS)
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows("augmentations", CPU)
    keep_freed_memory()
    for seed, name in product(range(given.seeds), given.data):
        images = drawn_folder(name) if name in DRAWN else given.tasks / name
        runs = [(retrained, arm) for arm in ARMS] + [(whole_fit, "auto")] * (name in PHOTOGRAPHED)
        for measure, arm in runs:
            key = {"data": name, "how": measure.__name__, "arm": arm, "seed": seed}
            rows.fill(key, partial(measure, given.against if arm == "0.3" else THIS_CODE, images, arm, seed))


if __name__ == "__main__":
    main()
