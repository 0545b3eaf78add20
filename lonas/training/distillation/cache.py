"""Runs a teacher once over the labelled and unlabelled images, and keeps its outputs in the run's folder."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import ImageData, Split
from lonas.data.dedup.seen_images import NO_HASHES
from lonas.data.readers.unlabelled import UnlabelledImages
from lonas.data.splits import seen_in, train_and_validation
from lonas.model.decision import accuracy_of
from lonas.network.regression import principal_axes, ridge_head, rows_of
from lonas.runtime.progress import report_progress
from lonas.runtime.seeds import derive_seed
from lonas.storage.files import Stored
from lonas.storage.tensor_files import read_tensors, write_tensors
from lonas.training.distillation.distiller import SAMPLED_IMAGES, TEACHERS_SHARE
from lonas.training.distillation.teacher import Teacher

logger = logging.getLogger(__name__)

CACHE_FILES = "teacher-*.safetensors"
# More than a race holds out, since those who need a teacher have few labels.
VALIDATION_SHARE = 0.2
# A cached map has a cell for so many pixels of a side, so that the maps take less memory than the images.
PIXELS_PER_CELL, MAP_FEATURES = 8, 64


class TeacherLabels(Stored):
    KIND = "lonas-teacher-labels"
    IF_DAMAGED = "Delete it, and the teacher labels the images again."

    teacher: str
    validation_accuracy: float


def _unlike(extra: Split, *others: Split) -> Tensor:
    """Near duplicates count too, under the data rules that look for them."""
    known = [each.hashes for each in others if each.hashes is not None]
    return extra.unlike(*others) & ~seen_in(extra, np.concatenate([NO_HASHES, *known]))


def _joined(first: Split, second: Split) -> Tensor:
    return torch.cat([*first.chunks(), *second.chunks()])


def _with_unlabelled(train: Split, extra: Split, guesses: Tensor) -> Split:
    joined = Split.whole(_joined(train, extra), torch.cat([train.labels, guesses]))
    parts: dict[str, object] = {"guessed": torch.arange(len(joined)) >= len(train)}
    if train.sharper is not None:
        parts["sharper"] = _joined(train.sharpest, extra.sharpest)
    if train.rough is not None:
        parts["rough"] = _joined(replace(train, pixels=train.rough), extra.sharpest)
    if train.groups is not None and extra.groups is not None:
        parts["groups"] = torch.cat([train.groups, extra.groups + train.groups.max() + 1])
    if train.hashes is not None and extra.hashes is not None:
        parts["hashes"] = np.concatenate([train.hashes, extra.hashes])
    return replace(joined, **parts)  # type: ignore[arg-type]


class TeacherCache:
    """`tensors` has class probabilities for "all" the images that train, and any "maps" of them."""

    def __init__(
        self, teacher: Teacher, data: ImageData, unlabelled: UnlabelledImages | None, folder: Path
    ) -> None:
        train, validation = train_and_validation(data, VALIDATION_SHARE)
        self._data, self._rows = data, torch.cat([train.rows, validation.rows]).sort().values
        self.with_validation = replace(data, train=train, validation=validation)
        self._extra = unlabelled and self._fresh(unlabelled)
        identity = (
            teacher.name,
            PIXELS_PER_CELL,
            data.fingerprint,
            len(data.train),
            self._extra and self._extra.digests(),
        )
        self.digest = f"{derive_seed(*identity) % 16**8:08x}"
        if not (path := folder / CACHE_FILES.replace("*", self.digest)).exists():
            accuracy, tensors = self._labels(*self._outputs(teacher, unlabelled))
            write_tensors(path, TeacherLabels(teacher=teacher.name, validation_accuracy=accuracy), tensors)
        self.header, self.tensors = read_tensors(path, TeacherLabels)

    def _fresh(self, unlabelled: UnlabelledImages) -> Split:
        """Those that are in no split already."""
        extra, sharper = unlabelled.split(), self._data.train.sharper
        if tested := int((~_unlike(extra, self._data.test)).sum()):
            logger.warning("%d of the unlabelled images are test images, and are left out.", tested)
        extra = extra.subset(
            _unlike(extra, *self._data.splits.values(), *filter(None, [self._data.held_out]))
        )
        if sharper is None:
            return extra
        return replace(extra, sharper=unlabelled.pixels_at((sharper.shape[2], sharper.shape[3])))

    def _outputs(self, teacher: Teacher, unlabelled: UnlabelledImages | None) -> tuple[Tensor, list[Tensor]]:
        """Return the pooled features, and batches of maps, of the labelled images and then the others."""
        # A donor gives its maps for each augmented batch instead.
        data, with_maps = self._data, not teacher.is_donor
        # The teacher sees the detail that the student cannot.
        size = teacher.size if max(data.image_size) < max(data.native_size) else data.image_size
        pixels = data.train.pixels if size == data.image_size else data.pixels_at(size)
        splits = [Split(pixels, self._rows, self._rows)]
        if unlabelled and self._extra:
            splits.append(replace(self._extra, pixels=unlabelled.pixels_at(size)))
        finest = [math.ceil(side / PIXELS_PER_CELL) for side in data.image_size]
        pooled, maps, done, total = list[Tensor](), list[Tensor](), 0, sum(map(len, splits))
        if with_maps:
            some = splits[0].subset(
                torch.arange(0, len(splits[0]), math.ceil(len(splits[0]) / SAMPLED_IMAGES))
            )
            mean, axes = principal_axes(
                torch.cat([rows_of(last) for _, last in teacher.outputs(some)]), MAP_FEATURES
            )
        for features, last in (each for split in splits for each in teacher.outputs(split)):
            pooled.append(features.cpu())
            if with_maps:
                last = functional.adaptive_avg_pool2d(last, tuple(map(min, finest, last.shape[2:])))  # type: ignore[arg-type]
                maps.append(((last.movedim(1, 3) - mean) @ axes).movedim(3, 1).half().cpu())
            report_progress("Teacher", done := done + len(features), total)
        return torch.cat(pooled), maps

    def _labels(self, features: Tensor, maps: list[Tensor]) -> tuple[float, dict[str, Tensor]]:
        """Fit a linear probe. Return its validation accuracy, and the tensors to keep."""

        def features_of(split: Split) -> Tensor:
            return features[torch.searchsorted(self._rows, split.rows)]

        def logits(known: Split, *wanted: Tensor) -> Tensor:
            probe = ridge_head(features_of(known), known.labels, len(self._data.classes))
            return functional.linear(torch.cat(wanted), *probe)

        train, validation = train_and_validation(self.with_validation)
        accuracy = accuracy_of(logits(train, features_of(validation)), validation.labels)
        labelled = self._data.train
        tensors = {"all": logits(labelled, features_of(labelled), features[len(self._rows) :]).softmax(1)}
        return accuracy, tensors | ({"maps": torch.cat(maps)} if maps else {})

    def taught(self) -> ImageData:
        """The data with the unlabelled images, soft labels and any maps in its training split."""
        train, extra = self._data.train, self._extra
        own, others = self.tensors["all"].split([len(train), len(extra or ())])
        own = functional.one_hot(train.labels, own.shape[1]).float().lerp(own, TEACHERS_SHARE)
        if (maps := self.tensors.get("maps")) is not None:
            maps = torch.cat([maps[torch.searchsorted(self._rows, train.rows)], maps[len(self._rows) :]])
        train = _with_unlabelled(train, extra, others.argmax(1)) if extra else train
        return replace(
            self._data, train=replace(train, soft_labels=torch.cat([own, others]), feature_maps=maps)
        )
