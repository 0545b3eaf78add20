"""A folder of images, or a label file beside them, as rows."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from lonas.data.manifest import Manifest
from lonas.data.readers.cache import cached_images
from lonas.data.readers.images import damage_notices, default_size_of, notices_of
from lonas.data.readers.layout import list_images
from lonas.data.readers.rows import Rows, tint_of
from lonas.data.readers.scale import Array, real_range
from lonas.data.readers.shapes import Size
from lonas.data.readers.split_names import TEST, TRAIN, VALIDATION
from lonas.data.readers.tree import Entry, printable, read_tree
from lonas.data.reading import Reading, Shrinking
from lonas.errors import LonasError


def _name_in(root: Path, path: Path) -> str:
    return printable(str(path)[len(str(root)) + 1 :])


def _entries_in(root: Path, stored: Manifest) -> list[Entry]:
    """Only images that the folder has are opened, whatever the manifest names."""
    paths = {_name_in(root, path): path for path in read_tree(root).all_images()}
    if missing := [name for name in stored.files or [""] if name not in paths]:
        raise LonasError(f"The run's split names '{missing[0]}', which {root} lacks. {stored.IF_DAMAGED}")
    rows = zip(stored.files or [], stored.sides, stored.labels, strict=True)
    return [Entry(paths[name], side or TEST, stored.classes[label]) for name, side, label in rows]


def folder_rows(
    source: Path,
    size: Size | None,
    data_dir: Path,
    skip_damaged: bool,
    reading: Reading,
    already_seen: Array,
    known_classes: Collection[str] | None = None,
    stored: Manifest | None = None,
) -> Rows:
    notices: list[str] = []
    root, relatives = source.parent if source.is_file() else source, dict[str, Sequence[Hashable]]()
    if stored:
        entries = _entries_in(root, stored)
    elif not (entries := (known_classes is None and reading.own_layout(source, notices)) or []):
        entries, relatives = list_images(source, reading, notices, known_classes)
    files, labels = [entry.path for entry in entries], [entry.label for entry in entries]
    asked_size = size
    training = [entry.path for entry in entries if entry.split == TRAIN]
    default_size = (stored and stored.default_size) or default_size_of(training, reading)
    size = size or default_size
    cached = cached_images(
        source, files, size, reading, data_dir, notices, labels if reading.finds_duplicates else None
    )
    if stored and not stored.is_of(cached.keys):
        return folder_rows(source, asked_size, data_dir, skip_damaged, reading, already_seen)
    damaged = cached.index.damaged
    notices += damage_notices({files[row]: cause for row, cause in damaged.items()}, skip_damaged)
    rows = Rows(
        printable(source.name),
        cached.pixels,
        reading.class_order(labels),
        labels,
        [None if row in damaged else entry.split for row, entry in enumerate(entries)],
        cached.keys,
        reading,
        cached.index.sizes,
        reading.pixel_range,
        [_name_in(root, path) for path in files],
        notices,
        cached.duplicates,
        already_seen,
    )
    rows.default_size = default_size
    if stored:
        rows.follow(stored)
    for name, values in relatives.items():
        rows.join(values, name)
    if cached.sampled_rows.size:  # Deep images are decoded again, now that their values have been seen.
        of_training = np.isin(cached.sampled_rows, rows.train_and_test()[0].rows.numpy())
        rows.pixel_range = real_range(cached.sampled_values[of_training])
        if not rows.pixel_range:
            raise LonasError(
                f"{files[cached.sampled_rows[0]]} has more than 8 bits, but no training image has such "
                "values to give it a scale. Save all the images alike."
            )
        cached = cached_images(
            source, files, size, replace(reading, pixel_range=rows.pixel_range), data_dir, notices
        )
        rows.pixels = cached.pixels
    notices += notices_of(cached.index.notes, files)
    channels = rows.channels_needed()
    settled = replace(reading, channels=channels, pixel_range=rows.pixel_range, is_settled=True)

    def read_again(size: Size, shrinking: Shrinking, chosen: Tensor | None) -> Tensor:
        some = files if chosen is None else [files[row] for row in chosen.tolist()]
        place = source if chosen is None else source / TEST  # Each has a cache of its own.
        return cached_images(place, some, size, replace(settled, shrinking=shrinking), data_dir, []).pixels

    if channels < rows.pixels.shape[1]:
        is_tinted = any(tint_of(rows.split(each)) for each in (TRAIN, VALIDATION, TEST))
        rows.pixels = read_again(size, "averaging", None) if is_tinted else rows.pixels[:, :1]
    rows.read_again = read_again
    return rows
