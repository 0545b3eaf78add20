"""A user's own images as a data set."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from lonas.data.cache import cached_pixels
from lonas.data.dataset import ImageData, Split, assemble
from lonas.data.images import Size, damage_error, default_size_of
from lonas.data.listing import list_folder, printable
from lonas.data.splits import TEST_SHARE, hold_out
from lonas.errors import LonasError

logger = logging.getLogger(__name__)


def from_rows(
    name: str, pixels: Tensor, classes: list[str], labels: Sequence[str], splits: Sequence[str | None]
) -> ImageData:
    """Each row has a class name, and a split or None. Without test rows, some training rows become them."""
    numbers = {label: number for number, label in enumerate(classes)}
    whole = Split.whole(pixels, torch.tensor([numbers[label] for label in labels]))
    train, validation, test = (
        whole.subset(torch.tensor([split == wanted for split in splits]))
        for wanted in ("train", "validation", "test")
    )
    if empty := _absent(classes, train):
        raise LonasError(f"The class '{empty[0]}' of {name} has no readable training image.")
    unsplit = None if test else train
    if not test:
        train, test = hold_out(train, TEST_SHARE, "test")
    if untested := _absent(classes, test):
        logger.warning("These classes have no test image, so no accuracy: %s.", ", ".join(untested[:20]))
    logger.info("%s: %d classes, %d training and %d test images.", name, len(classes), len(train), len(test))
    return replace(assemble(name, classes, train, test, validation or None), unsplit=unsplit)


def _absent(classes: list[str], split: Split) -> list[str]:
    present = set(split.labels.tolist())
    return [name for number, name in enumerate(classes) if number not in present]


def load_folder(root: Path, size: Size | None, data_dir: Path, skip_damaged: bool) -> ImageData:
    entries = list_folder(root)
    files = [entry.path for entry in entries]
    size = size or default_size_of([entry.path for entry in entries if entry.split == "train"])
    pixels, damaged = cached_pixels(root, files, size, data_dir)
    if damaged and not skip_damaged:
        raise damage_error({files[row]: cause for row, cause in damaged.items()})
    for row, cause in damaged.items():
        logger.warning("Skipping %s: %s.", files[row], cause)
    labels = [entry.label for entry in entries]
    splits = [None if row in damaged else entry.split for row, entry in enumerate(entries)]
    data = from_rows(printable(root.name), pixels, sorted(set(labels)), labels, splits)
    start = len(str(root)) + 1
    return replace(data, files=[printable(str(path)[start:]) for path in files])
