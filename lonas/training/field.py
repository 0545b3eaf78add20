"""Adds to each batch what a deployed network meets: things of none of its classes, and a cheap camera."""

import math
from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from lonas.data.augment.camera import with_random_faults
from lonas.data.augment.crops import coin_tosses, cropped, zoomed_crops
from lonas.data.augment.kinds import ZOOM
from lonas.data.augment.outliers import drawn_outliers
from lonas.data.augment.transforms import normalise, shrink
from lonas.data.dataset import ImageData, Split
from lonas.settings.recipe import Recipe
from lonas.training.batches import batch_size_for
from lonas.training.echo import Batch

# Drawing several batches' outliers at once is quicker.
BATCHES_AT_ONCE = 16
# Of the outliers, where the user gave real ones.
NEGATIVES_SHARE = 0.5


def _some(split: Split, count: int, generator: Generator) -> Tensor:
    return split.images(torch.randint(len(split), (count,), generator=generator)).cpu() / 255


def _outliers(data: ImageData, count: int, batches: int, generator: Generator) -> Iterator[Tensor]:
    """Without end, so many at a time."""
    total = count * min(BATCHES_AT_ONCE, batches)
    real = math.ceil(NEGATIVES_SHARE * total) if data.negatives else 0
    while True:
        images = drawn_outliers(_some(data.train, total, generator), generator)
        if data.negatives:
            crops = zoomed_crops(coin_tosses(real, True, generator), ZOOM, generator)
            whole = _some(data.negatives, real, generator)
            varied = torch.cat([whole[::2], cropped(crops, whole, data.image_size)[1::2]])
            images[torch.randperm(total, generator=generator)[:real]] = varied
        yield from images.split(count)


def with_outliers(batches: Iterator[Batch], data: ImageData, recipe: Recipe, seed: int) -> Iterator[Batch]:
    """They follow the labelled images, and have no targets."""
    if not recipe.outliers:
        yield from batches
        return
    size = batch_size_for(data, recipe)
    fresh_batches = math.ceil(len(data.train) // size / (1 + recipe.echo))
    outliers = _outliers(
        data, math.ceil(recipe.outliers * size), fresh_batches, Generator().manual_seed(seed)
    )
    for images, *wanted in batches:
        added = shrink(next(outliers).to(images.device), (images.shape[2], images.shape[3]))
        added = normalise(255 * added, data.mean, data.std).contiguous(memory_format=torch.channels_last)
        yield torch.cat([images, added]), *wanted


def as_the_network_sees(images: Tensor, data: ImageData, recipe: Recipe, generator: Generator) -> Tensor:
    """With the camera's faults, if the recipe has them."""
    if not recipe.camera:
        return images
    mean, std = images.new_tensor([data.mean, data.std])[..., None, None]
    # Arithmetic on each of three channels is several times as slow while they are last.
    faulty = with_random_faults(torch.addcmul(mean, images.contiguous(), std), generator)
    return faulty.sub_(mean).div_(std).contiguous(memory_format=torch.channels_last)
