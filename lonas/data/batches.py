"""The batches that every genome of a search is scored on."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lonas.data.augment.crops import shifted
from lonas.data.augment.transforms import normalise
from lonas.data.dataset import ImageData, Split
from lonas.errors import LonasError
from lonas.runtime.seeds import derive_seed


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor


def _taking_turns(order: Tensor, labels: Tensor) -> Tensor:
    """Each class's first, then each one's second, and so on."""
    by_class = labels[order].argsort(stable=True)
    turns = torch.cat([torch.arange(count) for count in labels[order].bincount().tolist()])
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


def labelled_sample(train: Split, size: int, seed: int, draw: int = 0, fewest_per_class: int = 1) -> Tensor:
    """The positions of up to `size` images, with the classes taking turns and no two near duplicates.

    Each draw has other images than the one before, as far as there are any.
    """
    generator = torch.Generator().manual_seed(derive_seed("sample", seed))
    order = torch.randperm(len(train), generator=generator)
    if train.groups is not None:
        order = order[np.sort(np.unique(train.groups[order].numpy(), return_index=True)[1])]
    labels = train.labels[order]
    members = order[labels.argsort(stable=True)].split(labels.unique(return_counts=True)[1].tolist())
    ranks = torch.randperm(len(members), generator=generator).tolist()
    # Those classes that have enough images come first.
    ranks.sort(key=lambda rank: -min(fewest_per_class, len(members[rank])))
    chosen = [members[rank] for rank in ranks[: max(2, size // fewest_per_class)]]
    moved_on = torch.cat([each.roll(-draw * -(-size // len(chosen))) for each in chosen])
    return _taking_turns(moved_on, train.labels)[:size]


def predicting_batch(data: ImageData, size: int, seed: int, draw: int, fewest_per_class: int) -> Batch:
    positions = labelled_sample(data.train, size, seed, draw, fewest_per_class)
    if len(counts := data.train.labels[positions].unique(return_counts=True)[1]) < 2 or counts.max() < 2:
        raise LonasError(
            f"This fitness predicts labels, which takes two different training images of some class, and "
            f"{data.name} has too few in a batch of {size}."
        )
    images = normalise(data.train.images(positions), data.mean, data.std)
    return Batch(images.contiguous(), data.train.labels[positions])
