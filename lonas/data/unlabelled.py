"""A folder of images with no labels, read as a data set's own are."""

from dataclasses import replace
from pathlib import Path

import torch

from lonas.data.cache import cached_images
from lonas.data.dataset import ImageData, Split
from lonas.data.images import damage_notices
from lonas.data.shapes import Size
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
    files, reading = (
        image_files(folder),
        replace(like.reading, channels=like.channels, pixel_range=like.pixel_range, is_settled=True),
    )
    cached = cached_images(
        folder, files, size, reading, data_dir, [], [""] * len(files) if reading.finds_copies else None
    )
    damage_notices({files[row]: cause for row, cause in cached.index.damaged.items()}, skip_damaged)
    if not (readable := [row for row in range(len(files)) if row not in cached.index.damaged]):
        raise LonasError(f"{folder} holds no readable image.")
    whole = Split.whole(cached.pixels, torch.zeros(len(files)))
    if copies := cached.copies:
        whole = replace(whole, groups=torch.from_numpy(copies.groups), traces=copies.traces)
    return whole.subset(torch.tensor(readable))
