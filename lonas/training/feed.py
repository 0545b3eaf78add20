"""One epoch's augmented batches."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.augment import crop_and_flip, cutout, mix, normalise
from lonas.data.dataset import ImageData
from lonas.training.recipe import Recipe

# Augmenting many batches at once spreads the cost of launching each operation.
CHUNK_VALUES = {"cpu": 2**21, "cuda": 2**26}


def batch_size_for(data: ImageData, recipe: Recipe) -> int:
    return min(recipe.batch_size, len(data.train))


def epoch_batches(
    data: ImageData, recipe: Recipe, epoch: int, seed: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield (images, class probabilities). The few images past the last full batch sit this epoch out."""
    generator = torch.Generator().manual_seed(seed)
    batch_size = batch_size_for(data, recipe)
    order = torch.randperm(len(data.train), generator=generator)[: len(data.train) // batch_size * batch_size]
    values_per_batch = batch_size * (data.train.pixels[0].numel() + len(data.classes))
    size = recipe.image_size_at(epoch, data.image_size)
    for positions in order.split(batch_size * max(1, CHUNK_VALUES[device.type] // values_per_batch)):
        images = crop_and_flip(data.train.images(positions).to(device), data.flips, generator)
        targets = functional.one_hot(data.train.labels[positions].to(device), len(data.classes)).float()
        if recipe.trivial_augment:
            from lonas.data.trivial_augment import trivial_augment  # torchvision is slow to import.

            images = trivial_augment(images, generator)
        images = normalise(images, data.mean, data.std)
        if recipe.cutout:
            images = cutout(images, data.cutout, generator)
        if recipe.mix:
            images, targets = mix(images, targets, generator)
        if size != data.image_size:
            images = functional.interpolate(images, size, mode="bilinear")
        images = images.contiguous(memory_format=torch.channels_last)
        yield from zip(images.split(batch_size), targets.split(batch_size), strict=True)
