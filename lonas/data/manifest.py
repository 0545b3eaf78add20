"""The split of a user's images, as a run keeps it. With it, a later release need not split them alike."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lonas.data.readers.label_rows import LABEL_SUFFIXES
from lonas.data.readers.scale import Array
from lonas.data.readers.tree import read_tree
from lonas.data.reading import LABELLING, Reading
from lonas.storage.files import Stored

MANIFEST_FILES = "split-*.json"
Side = Annotated[int, Field(ge=1, le=1024)]


class Manifest(Stored):
    """Each list from `files` to `sides` has an item for each image."""

    KIND = "lonas-split"
    IF_DAMAGED = "Delete it, and the images are split afresh."

    identity: str
    keys_digest: str
    classes: list[str]
    held_out_test: bool
    default_size: tuple[Side, Side] | None
    """Of a folder's images, for a run that was given none."""
    files: list[str] | None
    """Relative to the data set. An .npz has none."""
    labels: list[int]
    groups: list[int]
    sides: list[Literal["train", "validation", "test"] | None]
    """None for an image that was left out."""
    harmful_augmentations: dict[str, float] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({len(each) for each in (self.files or self.labels, self.labels, self.groups, self.sides)}) > 1:
            raise ValueError("its lists differ in length")
        if not all(0 <= label < len(self.classes) for label in self.labels):
            raise ValueError("a label is of no class")
        return self

    def is_of(self, keys: Array) -> bool:
        """False if an image was replaced by another of the same name and size."""
        return self.keys_digest == digest_of_keys(keys)

    def keep_in(self, folder: Path) -> None:
        self.write(folder / MANIFEST_FILES.replace("*", self.identity))


def digest_of_keys(keys: Array) -> str:
    return hashlib.sha256(keys.tobytes()).hexdigest()


def identity_of(source: Path, reading: Reading, already_seen: Array) -> str:
    """Of all that a split follows from, wherever the data lies, and without reading any image."""
    digest = hashlib.sha256(repr([getattr(reading, name) for name in LABELLING]).encode())
    digest.update(already_seen.tobytes())
    root, files = source, [source] * source.is_file()
    if source.is_dir() or source.suffix.lower() in LABEL_SUFFIXES:
        root = source if source.is_dir() else source.parent
        for folder in read_tree(root).walk():
            files += folder.images + [
                each for each in folder.other_files if each.suffix.lower() in LABEL_SUFFIXES
            ]
    for path in files:
        digest.update(os.fsencode(path)[len(os.fsencode(root)) :] + b"\0")
        with suppress(OSError):  # Reading the data reports it.
            is_of_labels = path.suffix.lower() in LABEL_SUFFIXES and path.is_file()
            digest.update(path.read_bytes() if is_of_labels else str(path.stat().st_size).encode())
    return digest.hexdigest()[:8]


def stored_manifest(folder: Path | None, identity: str) -> Manifest | None:
    path = folder and folder / MANIFEST_FILES.replace("*", identity)
    return Manifest.read(path) if path and path.exists() else None
