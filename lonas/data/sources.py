"""From the name or path that a user gave to a data set."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lonas.data.augment.choice import harmful_augmentations
from lonas.data.augment.kinds import KINDS, harm_in_words
from lonas.data.dataset import ImageData, Split, assemble
from lonas.data.dedup.seen_images import NO_HASHES
from lonas.data.manifest import Manifest, identity_of, stored_manifest
from lonas.data.names import BUILTIN, canonical_name, data_folder
from lonas.data.readers import builtin
from lonas.data.readers.arrays import array_rows, resized
from lonas.data.readers.folder import folder_rows
from lonas.data.readers.imagenet16 import load_imagenet16
from lonas.data.readers.label_rows import LABEL_SUFFIXES
from lonas.data.readers.rows import Rows
from lonas.data.readers.scale import Array
from lonas.data.readers.shapes import Size
from lonas.data.readers.tree import ARCHIVES
from lonas.data.reading import RULES, Reading
from lonas.errors import LonasError


def load_data(
    dataset: str,
    data_dir: str | None = None,
    image_size: Size | None = None,
    flips: bool | None = None,
    skip_damaged: bool = False,
    reading: Reading | None = None,
    already_seen: Array = NO_HASHES,
    stored_in: Path | None = None,
    augment: str = "auto",
) -> ImageData:
    """`already_seen` has the hashes of the images that an earlier model trained on.

    If the run folder `stored_in` has a manifest of these very files, that gives their classes and splits,
    and the augmentations that change their labels.
    """
    name, folder, reading = canonical_name(dataset), data_folder(data_dir), reading or Reading()
    if name in BUILTIN:
        data = replace(_as_asked(_load_builtin(name, folder), image_size, reading), reading=reading)
    else:
        identity = identity_of(Path(name), reading, already_seen) if reading.rules == RULES else None
        stored = stored_manifest(stored_in, identity) if identity else None
        rows = own_rows(Path(name), image_size, folder, skip_damaged, reading, already_seen, stored=stored)
        data = rows.as_data()
        if augment == "auto" and reading.suits_training:
            harmful = rows.stored.harmful_augmentations if rows.stored else None
            harmful = harmful_augmentations(data.train) if harmful is None else harmful
            data = replace(data, harmful_augmentations=harmful, flips="flip" not in harmful)
            data.remarks.append(harm_in_words(harmful))
        data = replace(data, manifest=rows.manifest_of(data, identity) if identity else None)
    if augment != "auto":
        named = tuple(kind for kind in KINDS if kind in augment.split(","))
        data = replace(data, named_augmentations=named, flips="flip" in named)
    return data if flips is None else replace(data, flips=flips)


def own_rows(
    path: Path,
    size: Size | None,
    data_dir: Path,
    skip_damaged: bool,
    reading: Reading,
    already_seen: Array = NO_HASHES,
    known_classes: Collection[str] | None = None,
    stored: Manifest | None = None,
) -> Rows:
    if path.is_dir() or path.suffix.lower() in LABEL_SUFFIXES:
        return folder_rows(path, size, data_dir, skip_damaged, reading, already_seen, known_classes, stored)
    if path.suffix.lower() == ".npz":
        for name in ("label_column", "group_column", "name_pattern"):
            if getattr(reading, name):
                raise LonasError(f"--{name.replace('_', '-')} is for image files, and {path} holds arrays.")
        return array_rows(path, size, reading, already_seen, stored)
    if path.suffix.lower() in ARCHIVES:
        raise LonasError(f"{path} is an archive. Unpack it, and pass the folder.")
    raise LonasError(f"{path} is not a folder of images, a file of their labels or an .npz.")


def _load_builtin(name: str, folder: Path) -> ImageData:
    if name == "digits":
        return builtin.load_digits()
    return load_imagenet16(folder) if name == "imagenet16" else builtin.load_cifar(name, folder)


def _as_asked(data: ImageData, size: Size | None, reading: Reading) -> ImageData:
    size, channels = size or data.image_size, reading.channels or data.channels
    if (size, channels) == (data.image_size, data.channels):
        return data
    train, test = (
        replace(
            each, pixels=resized(each.pixels.permute(0, 2, 3, 1).numpy(), size, Reading(channels=channels))
        )
        for each in (data.train, data.test)
    )
    return _reassembled(data, train, test, None)


def at_size(data: ImageData, size: Size) -> ImageData:
    """The data as it would be loaded at that size, with the same splits and flips, and no more checks."""
    if size == data.image_size or not data.read_again:
        return _as_asked(data, size, data.reading)
    pixels = data.pixels_at(size)
    train, test = (replace(each, pixels=pixels) for each in (data.train, data.test))
    return _reassembled(data, train, test, data.validation and replace(data.validation, pixels=pixels))


def _reassembled(data: ImageData, train: Split, test: Split, validation: Split | None) -> ImageData:
    is_suited = data.reading.suits_training and bool(data.read_again)
    fresh = assemble(data.name, data.classes, train, test, validation, is_suited)
    names = "train", "test", "validation", "mean", "std", "fingerprint"
    return replace(data, **{name: getattr(fresh, name) for name in names})
