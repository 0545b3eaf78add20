"""A folder of images with no labels, read as a data set's own are."""

from pathlib import Path

import torch

from lonas.data.cache import cached_images
from lonas.data.dataset import ImageData, Split
from lonas.data.images import Size, damage_error
from lonas.data.reading import Reading
from lonas.data.tree import read_tree
from lonas.errors import LonasError


def image_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise LonasError(f"--unlabelled takes a folder of images, and {folder} is not one.")
    if not (files := read_tree(folder).all_images()):
        raise LonasError(f"{folder} holds no images.")
    return files


def unlabelled_images(folder: Path, like: ImageData, size: Size, data_dir: Path, skip_damaged: bool) -> Split:
    """Their labels are all zero."""
    files = image_files(folder)
    cached = cached_images(
        folder, files, size, Reading(like.rules, like.channels, like.pixel_range), data_dir, []
    )
    if (damaged := cached.index.damaged) and not skip_damaged:
        raise damage_error({files[row]: cause for row, cause in damaged.items()})
    if not (readable := [row for row in range(len(files)) if row not in damaged]):
        raise LonasError(f"{folder} holds no readable image.")
    return Split.whole(cached.pixels, torch.zeros(len(files))).subset(torch.tensor(readable))
