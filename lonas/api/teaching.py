"""Distillation: a teacher labels the images once, and a short training checks that this helps."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from lonas.api.loading import quietly_read
from lonas.data.dataset import ImageData, Split
from lonas.data.names import data_folder
from lonas.data.reading import Reading
from lonas.data.splits import hold_out
from lonas.data.unlabelled import image_files, unlabelled_images
from lonas.errors import LonasError
from lonas.files import Stored
from lonas.hardware import choose_device
from lonas.seeds import derive_seed
from lonas.store.settings import Settings
from lonas.tensor_files import read_tensors, write_tensors
from lonas.training.job import TrainingJob
from lonas.training.race import Race
from lonas.training.recipe import TrainingSettings
from lonas.training.start import Start
from lonas.training.summary import TeacherCheck

if TYPE_CHECKING:
    from lonas.training.teacher import Teacher

logger = logging.getLogger(__name__)

# More than the race holds out, since those who need a teacher have few labels.
CHECKING_SHARE = 0.2
# The teacher's share of a labelled image's target. Without the labels, it lost accuracy.
TEACHERS_SHARE = 0.5


class TeacherLabels(Stored):
    KIND = "lonas-teacher-labels"
    IF_DAMAGED = "Delete it, and the teacher labels the images again."

    teacher: str
    validation_accuracy: float


def _with_labels(labelled: Split, extra: Split | None, probabilities: Tensor) -> Split:
    """`probabilities` are for the labelled images, and then the others."""
    own, others = probabilities.split([len(labelled), len(extra or ())])
    own = functional.one_hot(labelled.labels, own.shape[1]).float().lerp(own, TEACHERS_SHARE)
    if not extra:
        return replace(labelled, soft_labels=own)
    pixels = torch.cat([*labelled.chunks(), *extra.chunks()])
    whole = Split.whole(pixels, torch.cat([labelled.labels, others.argmax(1)]))
    return replace(whole, soft_labels=torch.cat([own, others]))


@dataclass(frozen=True)
class Lesson:
    digest: str
    data: ImageData
    checking: ImageData
    """The same, with validation images."""
    extra: Split | None
    header: TeacherLabels
    probabilities: dict[str, Tensor]
    folder: Path
    device: torch.device

    def taught(self) -> ImageData:
        return replace(self.data, train=_with_labels(self.data.train, self.extra, self.probabilities["all"]))

    def check(
        self, job: TrainingJob, epochs: int, training: TrainingSettings, start: Start | None
    ) -> TeacherCheck:
        """Train with the teacher for so many epochs, and without it on as many images."""
        alone = self.checking
        taught = replace(alone, train=_with_labels(alone.train, self.extra, self.probabilities["checking"]))
        accuracies = [
            Race(data, training, self.folder, self.device)
            .heat(
                job.model_copy(update={"teacher": f"{self.digest} {data is taught}"}),
                epochs * len(taught.train) // len(data.train),
                start,
            )
            .validation_accuracy
            for data in (taught, alone)
        ]
        check = TeacherCheck(
            teacher=self.header.teacher,
            images=len(alone.validation or ()),
            teacher_accuracy=self.header.validation_accuracy,
            taught_accuracy=accuracies[0],
            alone_accuracy=accuracies[1],
        )
        logger.log(logging.INFO if check.is_used else logging.WARNING, "%s", check)
        return check


@dataclass(frozen=True)
class Tutor:
    teacher: "Teacher"
    unlabelled: Path | None

    def extra_images(self, data: ImageData, settings: Settings, size: tuple[int, int]) -> Split | None:
        if not self.unlabelled:
            return None
        return unlabelled_images(
            self.unlabelled, data, size, data_folder(settings.data_dir), settings.skip_damaged
        )

    def lesson(self, data: ImageData, settings: Settings, folder: Path) -> Lesson:
        """The labels are kept in the folder, so that a training carries on with the same."""
        checking, device = data, choose_device(settings.device)
        if not data.validation:
            train, validation = hold_out(data.train, CHECKING_SHARE, "validation")
            checking = replace(data, train=train, validation=validation)
        if extra := self.extra_images(data, settings, data.image_size):
            if copies := int((~extra.unlike(data.test)).sum()):
                logger.warning("%d of the unlabelled images are test images, and are left out.", copies)
            extra = extra.subset(extra.unlike(*data.splits.values()))
        identity = self.teacher.name, data.fingerprint, len(data.train), extra and extra.digests()
        path = folder / f"teacher-{(digest := f'{derive_seed(*identity) % 16**8:08x}')}.safetensors"
        if not path.exists():
            write_tensors(path, *self._labels(data, checking, extra, settings))
        return Lesson(digest, data, checking, extra, *read_tensors(path, TeacherLabels), folder, device)

    def _labels(
        self, data: ImageData, checking: ImageData, extra: Split | None, settings: Settings
    ) -> tuple[TeacherLabels, dict[str, Tensor]]:
        from lonas.training.teacher import head_probabilities

        side, device = self.teacher.side_for(data.native_size), choose_device(settings.device)
        pixels, size = data.train.pixels, data.image_size
        if max(data.image_size) < min(
            side, max(data.native_size)
        ):  # It sees the detail that the student cannot.
            size = side, side
            pixels = quietly_read(
                settings.model_copy(update={"image_size": size}), Reading(data.rules)
            ).train.pixels
        assert checking.validation
        rows = torch.cat([checking.train.rows, checking.validation.rows]).sort().values
        features = self.teacher.features(Split(pixels, rows, rows), side, device)
        of_extra = features[:0]
        if extra and (sharper := self.extra_images(data, settings, size)):
            of_extra = self.teacher.features(replace(extra, pixels=sharper.pixels), side, device)

        def labelled_by(known: Split, *wanted: Tensor) -> Tensor:
            return head_probabilities(of(known), known.labels, torch.cat(wanted))

        def of(split: Split) -> Tensor:
            return features[torch.searchsorted(rows, split.rows)]

        guessed = labelled_by(checking.train, of(checking.validation)).argmax(1)
        accuracy = 100 * (guessed == checking.validation.labels).float().mean().item()
        return TeacherLabels(teacher=self.teacher.name, validation_accuracy=accuracy), {
            name: labelled_by(each.train, of(each.train), of_extra)
            for name, each in (("checking", checking), ("all", data))
        }


def tutor_for(teacher: str | Path | None, unlabelled: str | Path | None) -> Tutor | None:
    """Fetch the teacher now, so that a mistake costs no time."""
    if not teacher:
        if unlabelled:
            raise LonasError(
                "--unlabelled needs a teacher to label the images, like --teacher timm/resnet18.a1_in1k"
            )
        return None
    from lonas.training.teacher import Teacher

    if folder := Path(unlabelled).expanduser().absolute() if unlabelled else None:
        image_files(folder)
    return Tutor(Teacher(str(teacher)), folder)
