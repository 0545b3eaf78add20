"""What a teacher and unlabelled images add to one small network on the flowers, on validation images."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import torch

from experiments.common import WORK, parser, write_result
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU, Trial, for_tuning
from lonas.data.dataset import ImageData, Split
from lonas.data.splits import hold_out
from lonas.hardware import keep_freed_memory
from lonas.loading import data_of, with_other_views
from lonas.network.origin import EXAMPLE_TEACHER
from lonas.settings.fields import Settings
from lonas.training.teacher import Teacher
from lonas.training.teaching import Tutor

ROWS = "teaching-runs"
# A winner of `fit` within 150 KiB of flash and 88 KiB of RAM, and its image size.
GENOME = "lean:conv16-k5-stride-swish_sep28-k5-pool_conv44-pool_reg44_conv68-pool_res68_res68"
IMAGE_SIZE = (79, 112)
ARMS = ("alone", "teacher", "unlabelled")


@dataclass(frozen=True)
class TutorOfRows(Tutor):
    """Its unlabelled images are these rows of the training images."""

    rows: torch.Tensor

    def extra_images(self, data: ImageData, settings: Settings, size: tuple[int, int]) -> Split:
        return Split.whole(data.pixels_at(size)[self.rows], torch.zeros_like(self.rows))


def measure(flowers: Path, teacher: str, arm: str, share: float, epochs: int, seed: int) -> Row:
    """Every arm takes as many steps as so many epochs of all the images."""
    settings = Settings(dataset=str(flowers), image_size=IMAGE_SIZE)
    data = for_tuning(with_other_views(data_of(settings), zooms=True), "flowers-tuning")
    train = data.train
    others, labelled = hold_out(train, share, "few") if share < 1 else (train, train)
    data, row = replace(data, train=labelled), Row(labels=len(labelled))
    if arm != "alone":
        model = Teacher(teacher)
        tutor = TutorOfRows(model, None, others.rows) if arm == "unlabelled" else Tutor(model, None)
        lesson = tutor.lesson(data, settings, WORK)
        data, row["teacher_accuracy"] = lesson.taught(), round(lesson.header.validation_accuracy, 2)
    trial = Trial(GENOME, f"{teacher} {arm} {share}", "photos", epochs * len(train) // len(data.train), seed)
    return row | {"images": len(data.train)} | trial.measure(data)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--teacher", default=EXAMPLE_TEACHER)
    arguments.add_argument("--shares", nargs="*", type=float, default=(0.5, 1), help="that have labels")
    arguments.add_argument("--epochs", type=int, default=200)
    arguments.add_argument("--seeds", nargs="*", type=int, default=(0,))
    given = arguments.parse_args()
    keep_freed_memory()
    rows = Rows(ROWS, CPU)
    for seed, share, arm in product(given.seeds, given.shares, ARMS):
        if share < 1 or arm != "unlabelled":
            key = {"teacher": given.teacher, "arm": arm, "share": share, "epochs": given.epochs, "seed": seed}
            rows.fill(key, partial(measure, given.flowers, **key))
    accuracies = defaultdict(list)
    for row in read_lines(ROWS):
        name = "{arm}, {labels} labels, {epochs} epochs, {teacher}".format_map(row)
        accuracies[name].append(row["accuracy"])
    write_result("teaching", CPU, accuracies)


if __name__ == "__main__":
    main()
