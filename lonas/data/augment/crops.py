"""Crops as affine matrices, so that an image and a coarse map of it can be cropped alike."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.nn import functional

LARGEST_STRETCH, SHIFT_SHARE = 4 / 3, 1 / 8


def _matrices(sides: Tensor, centres: Tensor, mirrored: Tensor) -> Tensor:
    """Both have a row of (across, down) for each image, in halves of its sides."""
    signs = torch.stack([1 - 2.0 * mirrored, torch.ones(len(sides))], 1)
    return torch.cat([(sides * signs).diag_embed(), centres[:, :, None]], 2)


def zoomed_crops(mirrored: Tensor, smallest: float, generator: Generator) -> Tensor:
    """A box anywhere in each image, with sides from about `smallest` of the image's to all."""
    side, stretch, places = torch.rand(len(mirrored), 4, generator=generator).split([1, 1, 2], 1)
    stretch = LARGEST_STRETCH ** (stretch - 0.5)
    sides = ((smallest + (1 - smallest) * side) * torch.cat([stretch, 1 / stretch], 1)).clamp(max=1)
    return _matrices(sides, (1 - sides) * (2 * places - 1), mirrored)


def shifted_crops(mirrored: Tensor, shift: float, size: Sequence[int], generator: Generator) -> Tensor:
    """Shifts by whole pixels, which blur nothing, of up to `shift` of each side."""
    centres = []
    for side in reversed(size):
        most = max(1, round(side * shift)) if shift else 0
        centres.append(2 / side * torch.randint(-most, most + 1, mirrored.shape, generator=generator))
    return _matrices(torch.ones(len(mirrored), 2), torch.stack(centres, 1), mirrored)


def sampling_grid(matrices: Tensor, size: Sequence[int]) -> Tensor:
    """As `affine_grid` gives without `align_corners`, which takes a CPU twenty times as long."""
    down, across = ((2 * torch.arange(side, device=matrices.device) + 1) / side - 1 for side in size)
    by_column, by_row, offset = matrices[..., None, None].unbind(2)
    return (by_column * across + (by_row * down[:, None] + offset)).movedim(1, 3)


def cropped(
    crops: Tensor, images: Tensor, size: Sequence[int], mode: str = "bilinear", reflect: bool = True
) -> Tensor:
    """Return float32. Where a crop passes the border, it shows a reflection, or else black."""
    grid = sampling_grid(crops.to(images.device), size)
    return functional.grid_sample(images.float(), grid, mode, "reflection" if reflect else "zeros", False)


def coin_tosses(count: int, flips: bool, generator: Generator) -> Tensor:
    """Which images to mirror."""
    return torch.rand(count, generator=generator) < 0.5 * flips


def shifted(images: Tensor, flips: bool, generator: Generator) -> Tensor:
    """The usual padded crop and flip."""
    crops = shifted_crops(
        coin_tosses(len(images), flips, generator), SHIFT_SHARE, images.shape[2:], generator
    )
    return cropped(crops, images, images.shape[2:], "nearest", reflect=False)
