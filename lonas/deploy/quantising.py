"""A model's int8 file, with quantisation-aware training if the plain one strays. No test image is used."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lonas.data.augment.camera import with_random_faults
from lonas.data.augment.outliers import drawn_outliers
from lonas.data.dataset import ImageData, Split
from lonas.deploy.exported import InRuntime, exported_bytes
from lonas.deploy.formats import converter
from lonas.deploy.qat import after_qat
from lonas.errors import LonasError
from lonas.model.decision import accuracy_of
from lonas.model.file import Classifier
from lonas.runs.export_record import About

logger = logging.getLogger(__name__)

CALIBRATION_IMAGES, AT_ONCE, OUTLIERS_AT_ONCE = 512, 16, 2
JUDGED_TRAINING_IMAGES, JUDGED_VALIDATION_IMAGES = 128, 2_000
MOST_POINTS_LOST = 1.5
# Of the logits' spread. A few images show this error well, where they cannot show the loss of a point.
MOST_ERROR = 0.06


class _Attempt(NamedTuple):
    content: bytes
    difference: float
    points_lost: float
    error: float


def _drawn(split: Split, count: int) -> Split:
    return split.subset(torch.randperm(len(split), generator=torch.Generator().manual_seed(0))[:count])


def _batches(split: Split) -> Iterator[Tensor]:
    return (split.images(each) / 255 for each in torch.arange(len(split)).split(AT_ONCE))


def _calibration_images(data: ImageData) -> Split:
    drawn = _drawn(data.train, CALIBRATION_IMAGES)
    if not (fresh := drawn.unlike(*filter(None, [data.test]))).all():
        logger.warning(
            "%d of the images for calibration are also test images, and are left out.", (~fresh).sum()
        )
    if not fresh.any():
        raise LonasError("Every training image is also a test image, so none can calibrate int8.")
    return drawn.subset(fresh)


def _as_in_the_field(split: Split, camera: bool, rejects: bool) -> Split:
    """With the faults and outliers that the model trained on, so that int8's ranges cover them."""
    generator, parts = torch.Generator().manual_seed(0), []
    for images in _batches(split):
        if rejects:
            images = torch.cat([images, drawn_outliers(images, generator)[:OUTLIERS_AT_ONCE]])
        parts.append((255 * (with_random_faults(images, generator) if camera else images)).round().byte())
    return Split.whole(pixels := torch.cat(parts), torch.zeros(len(pixels)))


@torch.no_grad()
def _logits(module: nn.Module, split: Split) -> Tensor:
    return torch.cat(list(map(module, _batches(split))))


def int8_bytes(
    classifier: Classifier,
    about: About,
    format_name: str,
    data: ImageData,
    augmentations: Collection[str] = (),
) -> tuple[bytes, float]:
    """As `exported_bytes` does. Without validation images, some of the training images judge."""
    calibration = _calibration_images(data)
    judged = (
        _drawn(data.validation, JUDGED_VALIDATION_IMAGES)
        if data.validation
        else _drawn(calibration, JUDGED_TRAINING_IMAGES)
    )
    expected = _logits(classifier, judged)
    calibration = _as_in_the_field(calibration, "camera" in augmentations, about.thresholds.known is not None)

    def attempt(model: Classifier) -> _Attempt:
        content, difference = exported_bytes(model, about, format_name, _batches(calibration))
        found = _logits(InRuntime(format_name, content), judged)
        plain, rounded = (accuracy_of(each, judged.labels) for each in (expected, found))
        error = (found - expected).square().mean().sqrt() / expected.std(correction=0).clamp(min=1e-12)
        return _Attempt(content, difference, plain - rounded, error.item())

    best = attempt(classifier)
    if best.points_lost > MOST_POINTS_LOST or best.error > MOST_ERROR:
        logger.info("Int8 strays from the model, so a few steps of quantisation-aware training follow.")
        with suppress(LonasError):  # Another package's layers, whose operators are unknown.
            weight_steps = converter(format_name).WEIGHT_STEPS
            second = attempt(after_qat(classifier, calibration, "flip" in augmentations, weight_steps))
            # By accuracy, an image or two near a tie would decide.
            best = min(best, second, key=lambda each: each.error)
    return best.content, best.difference
