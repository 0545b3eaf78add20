"""A folder of images with no labels, read as a data set's own are."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from lonas.data.dataset import ImageData, Split
from lonas.data.readers.cache import cached_images
from lonas.data.readers.images import damage_notices
from lonas.data.readers.shapes import Size
from lonas.data.readers.tree import read_tree
from lonas.errors import LonasError


def image_files(folder: Path, flag: str = "--unlabelled") -> list[Path]:
    if not folder.is_dir():
        raise LonasError(f"{flag} takes a folder of images, and {folder} is not one.")
    if not (files := read_tree(folder).all_images()):
        raise LonasError(f"{folder} holds no images, and {flag} needs some.")
    return files


class UnlabelledImages:
    """Up to `most` of a folder's images, evenly spaced."""

    def __init__(
        self, folder: Path, most: int | None, like: ImageData, data_dir: Path, skip_damaged: bool
    ) -> None:
        files = image_files(folder)
        count = min(len(files), most or len(files))
        self.files = [files[place * len(files) // count] for place in range(count)]
        reading = replace(like.reading, channels=like.channels, pixel_range=like.pixel_range, is_settled=True)
        self._read = partial(
            cached_images, folder, self.files, reading=reading, data_dir=data_dir, notices=[]
        )
        self._folder, self._like, self._skip_damaged = folder, like, skip_damaged

    def pixels_at(self, size: Size) -> Tensor:
        return self._read(size).pixels

    def split(self) -> Split:
        """At the data's image size, with labels that are all zero."""
        files, like = self.files, self._like
        cached = self._read(
            like.image_size, labels=[""] * len(files) if like.reading.finds_duplicates else None
        )
        damage_notices({files[row]: cause for row, cause in cached.index.damaged.items()}, self._skip_damaged)
        if not (readable := [row for row in range(len(files)) if row not in cached.index.damaged]):
            raise LonasError(f"{self._folder} holds no readable image.")
        whole = Split.whole(cached.pixels, torch.zeros(len(files)))
        if duplicates := cached.duplicates:
            whole = replace(whole, groups=torch.from_numpy(duplicates.groups), hashes=duplicates.hashes)
        return whole.subset(torch.tensor(readable))
