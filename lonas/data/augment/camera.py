"""A cheap camera's faults, on images with values in 0 to 1: at random to train, and fixed to test."""

import io
import math
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor

# The share of the training images that get any faults, and the chance of each fault among those.
FAULTY_SHARE, FAULT_CHANCE = 0.45, 0.7
# Compression is the slowest fault to simulate, and the least harmful.
JPEG_CHANCE = 0.25
# Each pixel of a smaller image covers several of the sensor's, so it is less blurred.
SMALLEST_FULLY_BLURRED_SIDE = 96
# JPEG's blocks would span a much smaller image.
SMALLEST_COMPRESSED_SIDE, JPEG_BLOCK, TALLEST_JPEG = 32, 16, 65_500
# A batch gets up to so many different sets of faults. One for each image would take twice as long.
CAMERAS = 5


class Faults(NamedTuple):
    """In the order in which a camera adds them."""

    blur: float = 0
    """A Gaussian's standard deviation, in pixels."""
    vignetting: float = 0
    """The share of the light that the corners lose."""
    exposure: float = 1
    gains: tuple[float, ...] = (1, 1, 1)
    """Of red, green and blue."""
    noise: float = 0
    """Its standard deviation, as a share of the range."""
    jpeg_quality: int | None = None


MILD = Faults(0.7, 0.5, 0.7, (0.92, 1.03, 0.88), 0.015, 70)
CONDITIONS = {
    "dim": Faults(exposure=0.5),
    "warm light": Faults(gains=(1.1, 1, 0.75)),
    "noise": Faults(noise=0.03),
    "blur": Faults(blur=1),
    "all, mildly": MILD,
}


def _blurring(side: int, deviation: float, device: torch.device) -> Tensor:
    places = torch.arange(side, device=device)
    distances = (places[:, None] - places) / deviation
    # The far tails would be denormal numbers, which a CPU multiplies slowly.
    return (-distances.square() / 2).masked_fill(distances.abs() > 4, -torch.inf).softmax(1)


def _compressed(levels: Tensor, quality: int) -> Tensor:
    """As one tall JPEG, which is quicker. Each image is padded to whole blocks."""
    height = levels.shape[2]
    pixels = np.pad(
        levels.movedim(1, 3).byte().cpu().numpy(), [(0, 0), (0, -height % JPEG_BLOCK), (0, 0), (0, 0)], "edge"
    )
    Image.fromarray(np.concatenate(pixels).squeeze()).save(file := io.BytesIO(), "JPEG", quality=quality)
    return (
        torch.from_numpy(np.array(Image.open(file))).view(pixels.shape)[:, :height].movedim(3, 1).to(levels)
    )


def with_faults(images: Tensor, faults: Faults, generator: Generator) -> Tensor:
    (channels, height, width), device = images.shape[1:], images.device
    if deviation := faults.blur * min(1, max(height, width) / SMALLEST_FULLY_BLURRED_SIDE):
        images = _blurring(height, deviation, device) @ images @ _blurring(width, deviation, device).T
    down, across = (torch.linspace(-1, 1, side, device=device).square() for side in (height, width))
    light = faults.exposure * (1 - faults.vignetting * (down[:, None] + across) / 2)
    images = images * (light * light.new_tensor(faults.gains)[:, None, None] if channels == 3 else light)
    if faults.noise:
        images.add_(torch.randn(images.shape, generator=generator).to(device), alpha=faults.noise)
    levels = images.mul_(255).round_().clamp_(0, 255)
    if faults.jpeg_quality and min(height, width) >= SMALLEST_COMPRESSED_SIDE:
        parts = levels.split(TALLEST_JPEG // (height + JPEG_BLOCK))
        levels = torch.cat([_compressed(each, faults.jpeg_quality) for each in parts])
    return levels.div_(255)


def _random_faults(generator: Generator) -> Faults:
    blur, vignetting, exposure, noise, quality, *gains = torch.rand(8, generator=generator).tolist()
    drawn = Faults(
        0.3 + 0.9 * blur,
        0.7 * vignetting,
        0.45 + 0.9 * exposure,
        tuple(0.82 + 0.36 * each for each in gains),
        0.035 * noise,
        round(40 + 50 * quality),
    )
    occurs = (
        torch.rand(len(drawn), generator=generator) < torch.tensor([FAULT_CHANCE] * 5 + [JPEG_CHANCE])
    ).tolist()
    return Faults(
        **{name: getattr(drawn, name) for name, does in zip(drawn._fields, occurs, strict=True) if does}
    )


def with_random_faults(
    images: Tensor, generator: Generator, cameras: int = CAMERAS, share: float = FAULTY_SHARE
) -> Tensor:
    result, order = images.clone(), torch.randperm(len(images), generator=generator).to(images.device)
    faulty = order[: math.ceil(share * len(images))]
    for chosen in faulty.tensor_split(min(cameras, len(faulty))):
        result[chosen] = with_faults(images[chosen], _random_faults(generator), generator)
    return result
