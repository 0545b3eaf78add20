"""The batches that every genome of a search is scored on."""

from typing import NamedTuple

import torch
from torch import Tensor

from lonas.data.augment import normalise
from lonas.data.dataset import ImageData
from lonas.data.views import shifted
from lonas.errors import LonasError
from lonas.seeds import derive_seed


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor


def _taking_turns(order: Tensor, labels: Tensor) -> Tensor:
    """Each class's first, then each one's second, and so on."""
    by_class = labels[order].argsort(stable=True)
    turns = torch.cat([torch.arange(count) for count in labels.bincount().tolist()])
    return order[turns[by_class.argsort()].argsort(stable=True)]


def scoring_batch(data: ImageData, size: int, seed: int, draw: int, balanced: bool = False) -> Batch:
    """Return up to `size` different training images, augmented. A repeat makes a kernel singular."""
    generator, train = torch.Generator().manual_seed(derive_seed("batch", seed, draw)), data.train
    order, distinct = torch.randperm(len(train), generator=generator), dict[bytes, int]()
    for part in (_taking_turns(order, train.labels) if balanced else order).split(size):
        for position, image in zip(part.tolist(), train.images(part), strict=True):
            distinct.setdefault(image.numpy().tobytes(), position)
        if len(distinct) >= size:
            break
    if len(distinct) < 2:
        raise LonasError(
            f"Scoring needs two different training images, and all of {data.name}'s are the same."
        )
    positions = torch.tensor(list(distinct.values())[:size])
    images = train.images(positions)
    moved = shifted(images, data.flips, generator)
    # Cropping can cut off all that told two images apart.
    if len(moved.flatten(1).unique(dim=0)) == len(images):
        images = moved
    return Batch(normalise(images, data.mean, data.std).contiguous(), train.labels[positions])
