"""Whether the classes differ in colour, which a short training must then leave alone."""

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.batches import labelled_sample
from lonas.data.dataset import ImageData

IMAGES, FEWEST_PER_CLASS, SIDE, BINS, REACH = 600, 10, 24, 8, 0.25
# Of the way from chance to no mistakes.
TELLING = 0.2


def _hues(images: Tensor) -> Tensor:
    """A histogram of each image's chromaticities, whatever their brightness."""
    pixels = functional.adaptive_avg_pool2d(images.float(), SIDE).flatten(2) + 8
    shares = (pixels / pixels.sum(1, keepdim=True) - 1 / 3)[:, ::2]
    red, blue = ((shares / REACH + 1) * BINS / 2).clamp(0, BINS - 1).long().unbind(1)
    return functional.one_hot(red * BINS + blue, BINS**2).float().mean(1).sqrt()


def telling_share(data: ImageData) -> float:
    """How often an image's nearest in colour is of its own class, above chance."""
    positions = labelled_sample(data.train, IMAGES, 0, fewest_per_class=FEWEST_PER_CLASS)
    hues = torch.cat([_hues(data.train.images(each).cpu()) for each in positions.split(32)])
    labels = data.train.labels[positions]
    nearest = (hues @ hues.T).fill_diagonal_(-1).argmax(1)
    chance = (labels[:, None] == labels).float().mean().item()
    return ((labels[nearest] == labels).float().mean().item() - chance) / max(1e-9, 1 - chance)


def colour_tells(data: ImageData) -> bool:
    return data.channels == 3 and telling_share(data) > TELLING
