"""Distillation: a teacher labels and maps the images once, and a short training checks that this helps."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import ImageData, Split
from lonas.data.names import data_folder
from lonas.data.splits import seen_in, train_and_validation
from lonas.data.traces import NO_TRACES
from lonas.data.unlabelled import image_files, unlabelled_images
from lonas.errors import LonasError
from lonas.files import Stored
from lonas.hardware import choose_device
from lonas.network.hub import folder_of
from lonas.network.origin import EXAMPLE_TEACHER
from lonas.network.weights import WeightSource
from lonas.runs.job import TrainingJob
from lonas.runs.summary import TeacherCheck
from lonas.seeds import derive_seed
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.tensor_files import read_tensors, write_tensors
from lonas.training.clock import Clock
from lonas.training.race import Race

if TYPE_CHECKING:
    from lonas.training.teacher import Teacher

logger = logging.getLogger(__name__)

# More than the race holds out, since those who need a teacher have few labels.
CHECKING_SHARE = 0.2
# The teacher's share of a labelled image's target. Without the labels, it lost accuracy.
TEACHERS_SHARE = 0.5
# Of the student's image, along a side of a map's cell. So the maps take less memory than the images.
PIXELS_PER_CELL = 8


class TeacherLabels(Stored):
    KIND = "lonas-teacher-labels"
    IF_DAMAGED = "Delete it, and the teacher labels the images again."

    teacher: str
    validation_accuracy: float


def _joined(first: Split, second: Split) -> Tensor:
    return torch.cat([*first.chunks(), *second.chunks()])


def _unlike(extra: Split, *others: Split) -> Tensor:
    """Near copies count too, under the rules that look for them."""
    known = [each.traces for each in others if each.traces is not None]
    return extra.unlike(*others) & ~seen_in(extra, np.concatenate([NO_TRACES, *known]))


def _with_labels(labelled: Split, extra: Split | None, probabilities: Tensor) -> Split:
    """`probabilities` are for the labelled images, and then the others."""
    own, others = probabilities.split([len(labelled), len(extra or ())])
    own = functional.one_hot(labelled.labels, own.shape[1]).float().lerp(own, TEACHERS_SHARE)
    if not extra:
        return replace(labelled, soft_labels=own)
    assert labelled.feature_maps is not None and extra.feature_maps is not None
    return replace(
        Split.whole(_joined(labelled, extra), torch.cat([labelled.labels, others.argmax(1)])),
        soft_labels=torch.cat([own, others]),
        guessed=torch.arange(len(probabilities)) >= len(labelled),
        groups=None
        if labelled.groups is None or extra.groups is None
        else torch.cat([labelled.groups, extra.groups + labelled.groups.max() + 1]),
        feature_maps=torch.cat([labelled.feature_maps, extra.feature_maps]),
        sharper=None if labelled.sharper is None else _joined(labelled.sharpest, extra.sharpest),
        rough=None
        if labelled.rough is None
        else _joined(replace(labelled, pixels=labelled.rough), extra.sharpest),
        traces=None
        if labelled.traces is None or extra.traces is None
        else np.concatenate([labelled.traces, extra.traces]),
    )


def _labelled_rows(checking: ImageData) -> Tensor:
    assert checking.validation
    return torch.cat([checking.train.rows, checking.validation.rows]).sort().values


@dataclass(frozen=True)
class Lesson:
    digest: str
    data: ImageData
    checking: ImageData
    """The same, with validation images."""
    extra: Split | None
    header: TeacherLabels
    tensors: dict[str, Tensor]
    """Class probabilities by a head fitted to "all" and to the "checking" images, and the "maps"."""
    folder: Path
    device: torch.device

    def taught(self) -> ImageData:
        return self._taught(self.data, "all")

    def _taught(self, data: ImageData, head: str) -> ImageData:
        rows, maps = _labelled_rows(self.checking), self.tensors["maps"]
        train = replace(data.train, feature_maps=maps[torch.searchsorted(rows, data.train.rows)])
        extra = self.extra and replace(self.extra, feature_maps=maps[len(rows) :])
        return replace(data, train=_with_labels(train, extra, self.tensors[head]))

    def check(
        self, job: TrainingJob, epochs: int, training: TrainingSettings, start: WeightSource | None
    ) -> TeacherCheck:
        """Train with the teacher for so many epochs, and without it on as many images."""
        alone, taught = self.checking, self._taught(self.checking, "checking")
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

    def _extra_pixels(self, data: ImageData, settings: Settings, size: tuple[int, int]) -> Tensor:
        extra = self.extra_images(data, settings, size)
        assert extra
        return extra.pixels

    def seconds_needed(self, data: ImageData, device: torch.device) -> float:
        images = (
            len(data.train)
            + len(data.validation or ())
            + len(image_files(self.unlabelled) if self.unlabelled else ())
        )
        return images * self.teacher.seconds_per_image(
            data.train, self.teacher.side_for(data.native_size), device
        )

    def lesson(self, data: ImageData, settings: Settings, folder: Path) -> Lesson:
        """The labels are kept in the folder, so that a training carries on with the same."""
        checking, device = data, choose_device(settings.device)
        if not data.validation:
            train, validation = train_and_validation(data, CHECKING_SHARE)
            checking = replace(data, train=train, validation=validation)
        if extra := self.extra_images(data, settings, data.image_size):
            if copies := int((~_unlike(extra, data.test)).sum()):
                logger.warning("%d of the unlabelled images are test images, and are left out.", copies)
            extra = extra.subset(_unlike(extra, *checking.splits.values()))
        if extra and (sharper := data.train.sharper) is not None:
            extra = replace(
                extra, sharper=self._extra_pixels(data, settings, (sharper.shape[2], sharper.shape[3]))
            )
        identity = (
            self.teacher.name,
            PIXELS_PER_CELL,
            data.fingerprint,
            len(data.train),
            extra and extra.digests(),
        )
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
            pixels = data.pixels_at(size)
        assert checking.validation
        rows = _labelled_rows(checking)
        splits = [Split(pixels, rows, rows)]
        if extra:
            splits.append(replace(extra, pixels=self._extra_pixels(data, settings, size)))
        height, width = (math.ceil(each / PIXELS_PER_CELL) for each in data.image_size)
        features, maps = self.teacher.features(splits, side, (height, width), device)

        def labelled_by(known: Split, *wanted: Tensor) -> Tensor:
            return head_probabilities(of(known), known.labels, torch.cat(wanted))

        def of(split: Split) -> Tensor:
            return features[torch.searchsorted(rows, split.rows)]

        guessed = labelled_by(checking.train, of(checking.validation)).argmax(1)
        accuracy = 100 * (guessed == checking.validation.labels).float().mean().item()
        return TeacherLabels(teacher=self.teacher.name, validation_accuracy=accuracy), {
            name: labelled_by(each.train, of(each.train), features[len(rows) :])
            for name, each in (("checking", checking), ("all", data))
        } | {"maps": maps}


def tutor_for(
    teacher: str | Path | None, unlabelled: str | Path | None, clock: Clock | None = None
) -> Tutor | None:
    """Fetch the teacher now, so that a mistake costs no time."""
    if not teacher:
        if unlabelled:
            raise LonasError(
                f"--unlabelled needs a teacher to label the images, like --teacher {EXAMPLE_TEACHER}"
            )
        return None
    from lonas.training.teacher import Teacher

    if folder := Path(unlabelled).expanduser().absolute() if unlabelled else None:
        image_files(folder)
    if clock:
        folder_of(str(teacher), "teacher", clock.paused)
    return Tutor(Teacher(str(teacher)), folder)
