"""The batches that every genome of a search is scored on."""

import torch
from torch import Tensor

from lonas.data.augment import crop_and_flip, normalise
from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.seeds import derive_seed


def scoring_batch(data: ImageData, size: int, seed: int, draw: int) -> Tensor:
    """Return up to `size` different training images, augmented. A repeat makes a kernel singular."""
    generator = torch.Generator().manual_seed(derive_seed("batch", seed, draw))
    distinct: dict[bytes, Tensor] = {}
    for positions in torch.randperm(len(data.train), generator=generator).split(size):
        distinct |= {image.numpy().tobytes(): image for image in data.train.images(positions)}
        if len(distinct) >= size:
            break
    if len(distinct) < 2:
        raise LonasError(
            f"Scoring needs two different training images, and all of {data.name}'s are the same."
        )
    images = torch.stack(list(distinct.values())[:size])
    shifted = crop_and_flip(images, data.flips, generator)
    # Cropping can cut off all that told two images apart.
    if len(shifted.flatten(1).unique(dim=0)) == len(images):
        images = shifted
    return normalise(images, data.mean, data.std).contiguous()
