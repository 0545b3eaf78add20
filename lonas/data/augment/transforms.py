"""Augmentation of whole batches on their device.

Random numbers come from a CPU generator, so one call gives the same images on every device. An epoch does
not: a GPU augments larger chunks at a time, which uses the numbers in another order.
"""

import torch
from torch import Generator, Tensor
from torch.nn import functional


def normalise(images: Tensor, mean: list[float], std: list[float]) -> Tensor:
    """From uint8 to the float32 that a network takes."""
    shift, scale = torch.tensor([mean, std], device=images.device)[..., None, None] * 255
    return (images - shift).div_(scale)


def shrink(images: Tensor, size: tuple[int, int]) -> Tensor:
    return images if images.shape[2:] == size else functional.interpolate(images, size, mode="bilinear")


def random_boxes(images: Tensor, shares: Tensor, generator: Generator) -> Tensor:
    """Return a mask with one box an image, anywhere, its sides `shares` of the image's before clipping."""
    spans = []
    for side in images.shape[2:]:
        length = (shares * side).round().long()[:, None]
        start = torch.randint(side, (len(images), 1), generator=generator) - length // 2
        positions = torch.arange(side)
        spans.append(((positions >= start) & (positions < start + length)).to(images.device))
    return spans[0][:, None, :, None] & spans[1][:, None, None, :]


def cutout(images: Tensor, share: float, generator: Generator) -> Tensor:
    """Blank one box in each normalised image."""
    return images.masked_fill(random_boxes(images, torch.full((len(images),), share), generator), 0)


def mix(images: Tensor, targets: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Blend a quarter of the images with a neighbour (mixup), and paste a box into another (CutMix)."""
    choice, amount = torch.rand(2, len(images), generator=generator)
    boxes = random_boxes(images, torch.where(choice < 0.25, amount.sqrt(), 0), generator)
    blend = torch.where(choice > 0.75, amount / 2, 0).to(images.device)
    weights = boxes + blend[:, None, None, None]
    shares = weights.mean((1, 2, 3))[:, None]
    return images.lerp(images.roll(1, 0), weights), targets.lerp(targets.roll(1, 0), shares)
