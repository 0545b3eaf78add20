"""Adds to each batch what a deployed network meets: things of none of its classes, and a cheap camera."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from lonas.data.augment.camera import with_random_faults
from lonas.data.augment.crops import coin_tosses, cropped, zoomed_crops
from lonas.data.augment.kinds import ZOOM
from lonas.data.augment.outliers import drawn_outliers
from lonas.data.augment.transforms import shrink
from lonas.data.dataset import ImageData, Split
from lonas.settings.recipe import Recipe
from lonas.training.batches import batch_size_for

# Drawing several batches' outliers at once is quicker.
BATCHES_AT_ONCE = 16
# Of the outliers, where the user gave real ones.
NEGATIVES_SHARE = 0.5


class Batch(NamedTuple):
    images: Tensor
    """The labelled ones, and after them any outliers."""
    clean: Tensor
    """The same without the camera's faults, for a teacher."""
    targets: Tensor
    maps: tuple[Tensor, ...]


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


def in_the_field(
    batches: Iterable[tuple[Tensor, ...]], data: ImageData, recipe: Recipe, seed: int
) -> Iterator[Batch]:
    generator = torch.Generator().manual_seed(seed)
    size = batch_size_for(data, recipe)
    outliers = _outliers(data, math.ceil(recipe.outliers * size), len(data.train) // size, generator)
    for clean, targets, *maps in batches:
        images = clean
        if recipe.outliers or recipe.camera:
            mean, std = clean.new_tensor([data.mean, data.std])[..., None, None]
            if recipe.outliers:
                added = shrink(next(outliers).to(clean.device), (clean.shape[2], clean.shape[3]))
                images = clean = torch.cat(
                    [clean, ((added - mean) / std).contiguous(memory_format=torch.channels_last)]
                )
            if recipe.camera:
                images = (with_random_faults(clean * std + mean, generator) - mean) / std
        yield Batch(images.contiguous(memory_format=torch.channels_last), clean, targets, tuple(maps))
