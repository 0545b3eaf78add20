"""--negatives: real images of none of the classes, such as the empty scene."""

from dataclasses import replace
from pathlib import Path

import torch

from lonas.data.dataset import ImageData, Split
from lonas.data.dedup.seen_images import NO_HASHES
from lonas.data.readers.unlabelled import UnlabelledImages, image_files
from lonas.data.splits import seen_in
from lonas.errors import LonasError, a_few

FLAG, MOST_NEGATIVES = "--negatives", 5_000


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


def _are_copies(negatives: Split, split: Split) -> torch.Tensor:
    return ~negatives.unlike(split) | seen_in(negatives, NO_HASHES if split.hashes is None else split.hashes)
