"""Whether mirrored images would help a training, as the training images themselves tell."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import ImageData
from lonas.errors import a_few

IMAGES_SAMPLED, FEWEST_OF_A_CLASS, MOST_CLASSES = 2_000, 20, 200
SIDE, DIRECTIONS, CELLS = 32, 8, (1, 2, 4)
# Where mirror images are as common as the others, half of all images are nearest to an unmirrored one.
# Photos of flowers, clothes and groceries have up to 0.65, and digits and hand signs over 0.95.
ONE_SIDED = 0.8
# The share of a class that is known as it is, and taken for another class when mirrored.
CONFUSED = 0.4
STANDARD_ERRORS = 3


def _edges(images: Tensor) -> Tensor:
    """How much slope points each way, in the whole image and in its parts."""
    down, across = torch.gradient(images, dim=(2, 3))
    angles = torch.arange(DIRECTIONS)[:, None, None] * (2 * math.pi / DIRECTIONS)
    # Squares let edges outweigh noise.
    along = (across * angles.cos() + down * angles.sin()).relu_().square_()
    grids = (functional.adaptive_avg_pool2d(along, cells).sqrt() for cells in CELLS)
    return functional.normalize(torch.cat([functional.normalize(each.flatten(1)) for each in grids], 1))


def _sample(data: ImageData) -> Tensor:
    """An equal number of each class, with no two duplicates, and whatever the files are called."""
    train, classes = data.train, min(len(data.classes), MOST_CLASSES)
    assert train.groups is not None and train.hashes is not None
    by_class: dict[int, dict[int, int]] = {label: {} for label in range(classes)}
    labels, groups, most = (
        train.labels.tolist(),
        train.groups.tolist(),
        max(FEWEST_OF_A_CLASS, IMAGES_SAMPLED // classes),
    )
    for position in train.hashes["key"].argsort(kind="stable").tolist():
        if labels[position] < classes and len(taken := by_class[labels[position]]) < most:
            taken.setdefault(groups[position], position)
    return torch.tensor([position for taken in by_class.values() for position in taken.values()])


def mirroring_suits(data: ImageData) -> tuple[bool, str]:
    """Return the choice and its reason. Images are compared with their nearest neighbours, by edges."""
    positions = _sample(data)
    parts = (data.train.images(each).float().mean(1, keepdim=True) for each in positions.split(16))
    size = min(SIDE, data.image_size[0]), min(SIDE, data.image_size[1])
    images, labels = (
        torch.cat([functional.adaptive_avg_pool2d(each, size) for each in parts]),
        data.train.labels[positions],
    )
    plain, mirrored = (
        torch.cat([_edges(part) for part in each.split(256)]) for each in (images, images.flip(3))
    )
    as_they_are, turned = ((each @ plain.T).fill_diagonal_(0) for each in (plain, mirrored))
    is_known, is_known_turned = (labels[each.argmax(1)] == labels for each in (as_they_are, turned))
    counts = labels.bincount()
    lost, won = (
        labels.bincount(each.float()) for each in (is_known & ~is_known_turned, ~is_known & is_known_turned)
    )
    confused = (lost - won >= CONFUSED * counts) & (lost - won > STANDARD_ERRORS * (lost + won).sqrt())
    if confused.any():
        names = a_few(data.classes[label] for label in confused.nonzero().flatten().tolist())
        return (
            False,
            f"Flips are off: mirrored, these classes look like others: {names}. --flips turns them on.",
        )
    is_kin = labels[:, None] == labels
    lead = (as_they_are * is_kin).amax(1) - (turned * is_kin).amax(1)
    unmirrored, decided = int((lead > 1e-6).sum()), int((lead.abs() > 1e-6).sum())
    if unmirrored >= ONE_SIDED * decided and 2 * unmirrored - decided > STANDARD_ERRORS * decided**0.5:
        return False, "Flips are off: these images have a left and a right. --flips turns them on."
    return (
        True,
        "Flips are on: mirrored images look like the others of their class. --no-flips turns them off.",
    )
