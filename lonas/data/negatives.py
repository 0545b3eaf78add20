"""--negatives: real images of none of the classes, such as the empty scene."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import ImageData, Split
from lonas.data.readers.unlabelled import UnlabelledImages, image_files
from lonas.errors import LonasError, a_few

FLAG, MOST_NEGATIVES = "--negatives", 5_000
# Saving a photo again moves no pixel of such a thumbnail by more.
THUMBNAIL_SIDE, MOST_LEVELS_APART = 16, 16


def negatives_folder(given: str | Path | None) -> Path | None:
    """Checks that it has images, so that a mistake costs no time."""
    if folder := Path(given).expanduser().absolute() if given else None:
        image_files(folder, FLAG)
    return folder


def with_negatives(data: ImageData, folder: Path | None, data_dir: Path, skip_damaged: bool) -> ImageData:
    if folder is None:
        return data
    images = UnlabelledImages(folder, MOST_NEGATIVES, data, data_dir, skip_damaged)
    negatives = images.split()
    for title, split in data.splits.items():
        if len(rows := negatives.rows[_are_copies(negatives, split)].tolist()):
            raise LonasError(
                f"{FLAG} is for images of none of the classes, and {len(rows)} in {folder} are among the "
                f"{'training' if title == 'train' else title} images: "
                f"{a_few(str(images.files[row].relative_to(folder)) for row in rows)}. Move them out."
            )
    return replace(data, negatives=negatives)


def _thumbnails(split: Split) -> Tensor:
    sides = [min(side, THUMBNAIL_SIDE) for side in split.pixels.shape[2:]]
    return torch.cat([functional.interpolate(each.float(), sides, mode="area") for each in split.chunks()])


def _are_copies(negatives: Split, split: Split) -> Tensor:
    """Perceptual hashes would not do: an empty scene has the hash of that scene with a small thing in it."""
    own, others = (_thumbnails(each).flatten(1) for each in (negatives, split))
    nearest = torch.cat([torch.cdist(part, others).argmin(1) for part in own.split(256)])
    return (own - others[nearest]).abs().amax(1) <= MOST_LEVELS_APART
