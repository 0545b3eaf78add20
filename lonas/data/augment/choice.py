"""Which augmentations change the labels of a data set, as a kernel tells without any training.

It is fitted to some images and an augmented copy of each, and predicts each image with both left out. Copies
whose labels no longer hold raise its error above that with copies that were only shifted.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.augment.camera import with_random_faults
from lonas.data.augment.crops import cropped, shifted_crops, zoomed_crops
from lonas.data.augment.kinds import ZOOM
from lonas.data.augment.trivial_augment import COLOUR_OPERATIONS, applied_at_random, rotate
from lonas.data.batches import labelled_sample
from lonas.data.dataset import Split
from lonas.data.kernel import PatchFeatures, block_weights, leave_one_out_residuals

IMAGES, FEWEST_PER_CLASS, LARGEST_SIDE = 240, 12, 96
SHIFT = 1 / 16
# An augmentation is harmful if it multiplies the error by this much.
HARMFUL_RATIO = 1.1
# The real camera has its faults whether or not the training does, so leaving them out takes more.
HARMFUL_CAMERA_RATIO = 1.3
# The rise must also be this share of the error of guessing, and this many standard errors.
SMALLEST_RISE, STANDARD_ERRORS = 0.015, 2


def shrunken_images(split: Split) -> Tensor:
    size = min(LARGEST_SIDE, split.pixels.shape[2]), min(LARGEST_SIDE, split.pixels.shape[3])
    return torch.cat([functional.adaptive_avg_pool2d(each.float(), size) for each in split.chunks()])


def _copies(images: Tensor) -> Iterator[tuple[str, Tensor]]:
    generator, size = torch.Generator().manual_seed(0), images.shape[2:]
    unmirrored = torch.zeros(len(images), dtype=torch.bool)
    shifted = cropped(shifted_crops(unmirrored, SHIFT, size, generator), images, size, "nearest")
    yield "shift", shifted
    yield "flip", shifted.flip(3)
    yield "zoom", cropped(zoomed_crops(unmirrored, ZOOM, generator), images, size)
    for kind, operations in ("turn", [rotate]), ("colour", COLOUR_OPERATIONS):
        yield kind, applied_at_random(shifted.round().byte(), operations, generator)[0]
    yield "camera", 255 * with_random_faults(shifted / 255, generator, cameras=len(images), share=0.7)


def error_ratios(train: Split) -> Iterator[tuple[str, float, bool]]:
    """For each augmentation, by how much it multiplies the error, and whether that is more than noise."""
    positions = labelled_sample(train, IMAGES, 0, fewest_per_class=FEWEST_PER_CLASS)
    classes, labels = train.labels[positions].unique(return_inverse=True)
    if not 1 < len(classes) < len(labels):
        return
    images = shrunken_images(train.subset(positions))
    features_of, guessing = PatchFeatures(images / 255), functional.one_hot(labels).double().var(0).sum()
    clean = features_of(images / 255)
    weights = block_weights(clean, labels)

    def errors_with(copies: Tensor) -> Tensor:
        return (
            leave_one_out_residuals([clean, features_of(copies / 255)], labels, weights).square().sum(1)
            / guessing
        )

    views = _copies(images)
    if (usual := errors_with(next(views)[1])).mean() >= 1:  # The kernel can tell nothing of these labels.
        return
    for kind, copies in views:
        errors = errors_with(copies)
        rises = errors - usual
        noise = max(SMALLEST_RISE, STANDARD_ERRORS * float(rises.std()) / len(rises) ** 0.5)
        yield kind, float(errors.mean() / usual.mean().clamp(min=1e-3)), bool(rises.mean() > noise)


def harmful_augmentations(train: Split) -> dict[str, float]:
    """Each with its ratio of errors."""
    return {
        kind: float(f"{ratio:.3g}")
        for kind, ratio, is_clear in error_ratios(train)
        if is_clear and ratio >= (HARMFUL_CAMERA_RATIO if kind == "camera" else HARMFUL_RATIO)
    }
