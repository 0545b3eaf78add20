"""Arrays of images as rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lonas.data.dedup.near_duplicates import Duplicates
from lonas.data.dedup.seen_images import KEY_BYTES
from lonas.data.dedup.similarity import SIDE, thumbnail_of_values
from lonas.data.manifest import Manifest
from lonas.data.readers.deep import as_image
from lonas.data.readers.images import CROPPED, as_pixels, key_of_values
from lonas.data.readers.npz_file import read_npz
from lonas.data.readers.rows import Rows
from lonas.data.readers.scale import (
    Array,
    chunks_of,
    misfits,
    range_in_words,
    real_range,
    sample_of,
    to_levels,
    usual_range,
    values_per_image,
)
from lonas.data.readers.shapes import Size, cropped_to, default_size
from lonas.data.readers.split_names import TRAIN
from lonas.data.readers.tree import printable
from lonas.data.reading import PixelRange, Reading, Shrinking
from lonas.errors import LonasError

OPAQUE = (1, 255, 65535)


def resized(images: Array, size: Size, reading: Reading) -> Tensor:
    """From uint8 (images, height, width, bands) to a data set's layout, as image files are resized."""
    channels = reading.channels or (1 if images.shape[3] < 3 else 3)
    if images.shape[1:] == (*size, channels):
        return torch.from_numpy(np.ascontiguousarray(images.transpose(0, 3, 1, 2)))
    pixels = np.empty((len(images), channels, *size), np.uint8)
    for row, image in enumerate(images):
        pixels[row] = as_pixels(
            cropped_to(as_image(image), reading.aspects), size, channels, reading.shrinking
        )
    return torch.from_numpy(pixels)


def _is_plain(images: Array) -> bool:
    """Bytes are read as they are, unless they are all 0 or 1."""
    return images.dtype == np.uint8 and images.max() > 1


def _colours(images: Array) -> Array:
    return images if images.shape[3] % 2 else images[..., :-1]


def _training_range(rows: Rows, images: dict[str, Array], path: Path) -> PixelRange | None:
    if TRAIN not in images or _is_plain(_colours(images[TRAIN])):
        return None
    if not np.isfinite(images[TRAIN]).any():
        raise LonasError(f"The training images of {path} are all nan or infinite.")
    first, count = list(rows.splits).index(TRAIN), values_per_image(len(rows.splits))
    training = (rows.train_and_test()[0].rows - first).tolist()
    colours = _colours(images[TRAIN])
    return real_range(np.concatenate([sample_of(colours[row], count) for row in training]))


def _range_for(split: str, images: Array, rows: Rows, path: Path, gave_the_range: bool) -> PixelRange:
    place = f"The {split} images of {path}"
    if _is_plain(images):
        if rows.pixel_range and rows.pixel_range not in ((0, 1), (0, 255)):
            rows.notices.append(
                f"{place} have 8 bits, so the range {range_in_words(rows.pixel_range)} does not apply."
            )
        return 0, 255
    try:
        pixel_range = rows.pixel_range or usual_range(images)
    except ValueError:
        raise LonasError(
            f"{place} run from {images.min():g} to {images.max():g}, and the training images had 8 bits."
        ) from None
    if misfits(images, pixel_range) and not gave_the_range:
        raise LonasError(
            f"{place} run from {np.nanmin(images):g} to {np.nanmax(images):g}, which does not fit the "
            "training "
            f"images' range of {range_in_words(pixel_range)}. Save them all on one scale."
        )
    if images.dtype.kind == "f" and np.isnan(images.max()):
        rows.notices.append(f"{place} have NaN, which is read as black.")
    return pixel_range


def _levels(rows: Rows, images: dict[str, Array], path: Path, chose_range: bool) -> Iterator[Array]:
    main = images.get(TRAIN, next(iter(images.values())))
    bands, has_opacity = main.shape[3], False
    if bands % 2 == 0:
        has_opacity = main[..., -1].max() in OPAQUE
        verdict = (
            "taken as transparency"
            if has_opacity
            else "dropped: it is nowhere opaque, so it is not transparency"
        )
        rows.notices.append(f"Band {bands} of {path} is {verdict}.")
    for split, part in images.items():
        pixel_range = _range_for(split, _colours(part), rows, path, chose_range and split == TRAIN)
        opaque = (
            next((each for each in OPAQUE if each >= part[..., -1].max()), OPAQUE[-1]) if has_opacity else 0
        )
        for chunk in chunks_of(part):
            levels = (
                _colours(chunk) if _is_bytes(chunk, pixel_range) else to_levels(_colours(chunk), pixel_range)
            )
            yield np.concatenate([levels, to_levels(chunk[..., -1:], (0, opaque))], 3) if opaque else levels


def _is_bytes(images: Array, pixel_range: PixelRange) -> bool:
    return images.dtype == np.uint8 and pixel_range == (0, 255)


def _keys(images: dict[str, Array]) -> Array:
    """Where the values are 8-bit levels in any type, the key is that of the levels."""
    keys: list[bytes] = []
    for part in images.values():
        white = next((each for each in OPAQUE if each >= part.max()), None) if part.min() >= 0 else None
        for chunk in chunks_of(part):
            levels = chunk if white is None or _is_bytes(chunk, (0, white)) else to_levels(chunk, (0, white))
            is_exact = levels is chunk or np.allclose(levels * ((white or 0) / 255), chunk, rtol=1e-6, atol=0)
            keys += map(key_of_values, levels if is_exact else chunk)
    return np.frombuffer(b"".join(keys), f"V{KEY_BYTES}")


def _copies(images: dict[str, Array], keys: Array, labels: list[str], reading: Reading) -> Duplicates:
    thumbnails = b"".join(thumbnail_of_values(image) for part in images.values() for image in part)
    return reading.duplicates_among(np.frombuffer(thumbnails, np.uint8).reshape(-1, SIDE, SIDE), keys, labels)


def _pixels(rows: Rows, images: dict[str, Array], path: Path, size: Size, reading: Reading) -> Tensor:
    levels = reading.own_levels(list(images.values()), path) or _levels(
        rows, images, path, reading.chooses_range
    )
    return torch.cat([resized(chunk, size, reading) for chunk in levels])


def array_rows(
    path: Path, size: Size | None, reading: Reading, already_seen: Array, stored: Manifest | None
) -> Rows:
    notices: list[str] = []
    images, by_split, classes, are_named = read_npz(path, reading, notices)
    size = size or default_size(images.get(TRAIN, next(iter(images.values()))).shape[1:3])
    sizes = Counter[Size]()
    for part in images.values():
        sizes[part.shape[1:3]] += len(part)
    if any(cropped_to(each := Image.new("L", own[::-1]), reading.aspects) is not each for own in sizes):
        notices.append(f"{CROPPED}.")
    keys, labels = _keys(images), [label for split in images for label in by_split[split]]
    rows = Rows(
        printable(path.name),
        torch.empty(0),
        reading.class_order(classes) if are_named else classes,
        labels,
        [split for split in images for _ in by_split[split]],
        keys,
        reading,
        [(*each, count) for each, count in sizes.items()],
        reading.pixel_range,
        notices=notices,
        duplicates=_copies(images, keys, labels, reading) if reading.finds_duplicates else None,
        already_seen=already_seen,
    )
    if stored and stored.is_of(keys):
        rows.follow(stored)
    if reading.chooses_range:
        rows.pixel_range = _training_range(rows, images, path)
    rows.pixels = _pixels(rows, images, path, size, reading)
    settled = replace(reading, channels=rows.channels_needed())
    if settled.channels != rows.pixels.shape[1]:
        rows.pixels = _pixels(rows, images, path, size, settled)

    def read_again(size: Size, shrinking: Shrinking, chosen: Tensor | None) -> Tensor:
        # From the file, as its arrays may be many times the size of the pixels.
        again = read_npz(path, reading, []).images
        pixels = _pixels(rows, again, path, size, replace(settled, shrinking=shrinking))
        return pixels if chosen is None else pixels[chosen]

    rows.read_again = read_again
    return rows
