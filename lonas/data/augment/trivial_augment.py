"""TrivialAugment (Müller and Hutter, 2021) for a batch: each image gets one operation at one strength."""

import math
from collections.abc import Callable, Collection, Sequence

import torch
from torch import Generator, Tensor
from torch.nn import functional

from lonas.data.augment.crops import sampling_grid

# Takes uint8 images and a strength from -1 to 1 for each, shaped (images, 1, 1, 1).
Operation = Callable[[Tensor, Tensor], Tensor]


def _enhance(plain: Callable[[Tensor], Tensor]) -> Operation:
    """Move away from, or towards, a plainer version of the image."""

    def operation(images: Tensor, strength: Tensor) -> Tensor:
        return (images + 0.99 * strength * (images.float() - plain(images))).clamp_(0, 255).round_()

    return operation


def _warp(images: Tensor, change: dict[tuple[int, int], Tensor]) -> Tensor:
    matrices = torch.eye(2, 3, device=images.device).repeat(len(images), 1, 1)
    for (row, column), values in change.items():
        matrices[:, row, column] = values.flatten()
    grid = sampling_grid(matrices, images.shape[2:])
    return functional.grid_sample(images.float(), grid, align_corners=False).round_()


def _slide(row: int, column: int) -> Operation:
    """A shear of up to 45°, or in the last column a shift of up to half the image."""
    return lambda images, strength: _warp(images, {(row, column): strength})


def rotate(images: Tensor, strength: Tensor) -> Tensor:
    angle, aspect = strength * math.radians(135), images.shape[2] / images.shape[3]
    cos, sin = angle.cos(), angle.sin()
    return _warp(images, {(0, 0): cos, (0, 1): -sin * aspect, (1, 0): sin / aspect, (1, 1): cos})


def _posterize(images: Tensor, strength: Tensor) -> Tensor:
    step = 2 ** (strength.abs() * 6).round()
    return (images / step).floor_() * step


def _grey(images: Tensor) -> Tensor:
    levels = images.float()
    luma = levels.new_tensor([0.299, 0.587, 0.114] if images.shape[1] == 3 else [1])
    return (levels * luma[:, None, None]).sum(1, keepdim=True)


def _stretched(values: Tensor, images: Tensor) -> Tensor:
    """So that each channel spans 0 to 255. A flat one keeps the image's level."""
    low, high = values.amin((2, 3), keepdim=True), values.amax((2, 3), keepdim=True)
    return torch.where(high > low, (255 * (values - low) / (high - low)).round_(), images)


def _equalize(images: Tensor, strength: Tensor) -> Tensor:
    levels = images.flatten(2).long()
    counts = levels.new_zeros(*levels.shape[:2], 256).scatter_add_(2, levels, torch.ones_like(levels))
    return _stretched((counts.cumsum(2) - counts).gather(2, levels).view(images.shape).float(), images)


COLOUR_OPERATIONS: tuple[Operation, ...] = (
    lambda images, _: _stretched(images.float(), images),
    _equalize,
    lambda images, strength: torch.where(images >= 255 * (1 - strength.abs()), 255 - images, images),
    _posterize,
    _enhance(torch.zeros_like),
    _enhance(_grey),
    _enhance(lambda images: _grey(images).mean((1, 2, 3), keepdim=True)),
    _enhance(lambda images: functional.avg_pool2d(images.float(), 3, 1, 1, count_include_pad=False)),
)
# A long shift, like a zoom, loses a thing's place and what lies at the edges.
OPERATIONS: dict[str, tuple[Operation, ...]] = {
    "colour": COLOUR_OPERATIONS,
    "turn": (_slide(0, 1), _slide(1, 0), rotate),
    "zoom": (_slide(0, 2), _slide(1, 2)),
}


def _identity(images: Tensor, strength: Tensor) -> Tensor:
    return images


def applied_at_random(
    images: Tensor, operations: Sequence[Operation], generator: Generator
) -> tuple[Tensor, Tensor]:
    """Give each image one of the operations. Return the images, and whether each was warped."""
    # Equal shares of a shuffled batch need no look at the data, so a GPU never waits.
    order = torch.randperm(len(images), generator=generator).to(images.device)
    strengths = (torch.rand(len(images), 1, 1, 1, generator=generator) * 2 - 1).to(images.device)
    shuffled = [operations[index] for index in torch.randperm(len(operations), generator=generator).tolist()]
    result, warped = torch.empty_like(images), torch.zeros_like(order, dtype=torch.bool)
    for operation, chosen in zip(shuffled, order.tensor_split(len(shuffled)), strict=True):
        if len(chosen):
            result[chosen] = operation(images[chosen], strengths[chosen]).to(torch.uint8)
            warped[chosen] = operation not in (_identity, *COLOUR_OPERATIONS)
    return result, warped


def trivial_augment(
    images: Tensor, generator: Generator, without: Collection[str] = ()
) -> tuple[Tensor, Tensor]:
    """An operation of a kind that is left out gives its turn to the identity."""
    operations = [_identity if kind in without else each for kind in OPERATIONS for each in OPERATIONS[kind]]
    return applied_at_random(images, [_identity, *operations], generator)
